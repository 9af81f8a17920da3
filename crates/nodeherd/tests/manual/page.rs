//! As much of Markdown as the manual uses.

use std::fs;
use std::path::PathBuf;

use nodeherd_lab::repo_root;

pub struct Page {
    /// From the root of the repository.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// The lines outside code blocks, with their numbers.
    pub prose: Vec<(usize, String)>,
}

pub struct Block {
    /// `PATH:LINE`.
    pub place: String,
    /// Empty if it is indented, or names none.
    pub language: String,
    /// The text of the comment just before it.
    pub mark: Option<String>,
    pub text: String,
}

/// The README, then each page of `docs`.
pub fn all() -> Vec<Page> {
    let names = fs::read_dir(repo_root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut paths: Vec<_> = names.map(|name| PathBuf::from("docs").join(name)).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    paths.sort();
    [PathBuf::from("README.md")].into_iter().chain(paths).map(Page::read).collect()
}

/// Fails with every fault, and also if there was nothing to check.
#[track_caller]
pub fn assert_sound(outcomes: impl IntoIterator<Item = Result<(), String>>) {
    let outcomes: Vec<_> = outcomes.into_iter().collect();
    assert!(!outcomes.is_empty(), "the manual has nothing of this kind");
    let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(repo_root().join(&path)).unwrap();
        Self::new(path, &text)
    }

    pub fn new(path: PathBuf, text: &str) -> Self {
        let (mut blocks, mut prose) = (Vec::new(), Vec::new());
        let (mut lines, mut mark, mut follows_gap) = ((1..).zip(text.lines()).peekable(), None, true);
        while let Some((number, line)) = lines.next() {
            let place = format!("{}:{number}", path.display());
            if let Some((indent, language)) =
                line.split_once("```").filter(|(start, _)| start.trim().is_empty())
            {
                let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "```");
                let inside: Vec<_> = inside.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
                blocks.push(Block {
                    place,
                    language: language.into(),
                    mark: mark.take(),
                    text: inside.join("\n"),
                });
            } else if follows_gap && line.starts_with("    ") {
                let rest = std::iter::from_fn(|| lines.next_if(|(_, line)| line.starts_with("    ")));
                let inside: Vec<_> =
                    [(number, line)].into_iter().chain(rest).map(|(_, line)| &line[4..]).collect();
                blocks.push(Block {
                    place,
                    language: String::new(),
                    mark: mark.take(),
                    text: inside.join("\n"),
                });
            } else if !line.is_empty() {
                mark =
                    line.strip_prefix("<!--").and_then(|rest| Some(rest.strip_suffix("-->")?.trim().into()));
                prose.push((number, line.into()));
            }
            follows_gap = line.is_empty();
        }
        Self { path, blocks, prose }
    }
}

impl Block {
    /// Each command with the lines that it is shown to print. With no `$ ` prompt, all lines are commands.
    pub fn commands(&self) -> Vec<(String, Vec<String>)> {
        if !["", "sh", "shell", "bash", "console"].contains(&self.language.as_str()) {
            return Vec::new();
        }
        let text = self.text.replace("\\\n", " ");
        let has_prompts = text.lines().any(|line| line.starts_with("$ "));
        let mut commands: Vec<(String, Vec<String>)> = Vec::new();
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            match (line.strip_prefix("$ "), commands.last_mut()) {
                (None, Some((_, printed))) if has_prompts => printed.push(line.into()),
                (command, _) => commands.push((command.unwrap_or(line).into(), Vec::new())),
            }
        }
        commands
    }
}

#[test]
fn fenced_and_indented_blocks_are_told_from_prose() {
    let text = "# a\n<!-- run -->\n```console\n$ one \\\n two\nout\n```\n- item\n    goes on\n\n    three\n";
    let page = Page::new("p".into(), text);
    let blocks: Vec<_> = page.blocks.iter().map(|block| (block.mark.as_deref(), block.commands())).collect();
    let one = ("one   two".into(), vec!["out".into()]);
    assert_eq!(blocks, [(Some("run"), vec![one]), (None, vec![("three".into(), vec![])])]);
    assert_eq!(page.prose.iter().map(|(number, _)| *number).collect::<Vec<_>>(), [1, 2, 8, 9]);
}
