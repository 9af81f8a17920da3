//! Relative links lead somewhere.

use crate::page::{self, Page, assert_sound};

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut slugs, mut anchors) = (Vec::new(), Vec::new());
    for (_, line) in page.prose.iter().filter(|(_, line)| line.starts_with('#')) {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        let slug = title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "");
        anchors.push(match slugs.iter().filter(|earlier| **earlier == slug).count() {
            0 => slug.clone(),
            repeats => format!("{slug}-{repeats}"),
        });
        slugs.push(slug);
    }
    anchors
}

fn follow(page: &Page, link: &str) -> Result<(), String> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    if !nodeherd_lab::repo_root().join(&path).exists() {
        return Err(format!("there is no {}", path.display()));
    }
    if anchor.is_empty() || anchors(&Page::read(path)).iter().any(|known| known == anchor) {
        return Ok(());
    }
    Err(format!("there is no heading for {link}"))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut outcomes = Vec::new();
    for page in page::all() {
        for (number, line) in &page.prose {
            let outside_code: String = line.split('`').step_by(2).collect();
            let links = outside_code.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
            let about = |fault| format!("{}:{number}: {fault}", page.path.display());
            outcomes.extend(
                links.filter(|link| !link.contains(':')).map(|link| follow(&page, link).map_err(about)),
            );
        }
    }
    assert_sound(outcomes);
}

#[test]
fn broken_links_are_caught() {
    let page = Page::new("docs/a.md".into(), "# `serve -f`, again\n## Use\n## Use");
    assert_eq!(anchors(&page), ["serve--f-again", "use", "use-1"]);
    assert!(follow(&page, "nowhere.md").is_err() && follow(&page, "../README.md#nowhere").is_err());
}
