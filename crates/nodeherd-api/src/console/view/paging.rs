//! Long lists, a page at a time.

use maud::{Markup, html};

use super::links;
use super::parts::number;

/// One page of a list.
pub struct Sheet<'a, T> {
    pub items: &'a [T],
    /// From 1.
    pub number: usize,
    start: usize,
    total: usize,
}

/// The number of a page, as an address gives it. Anything that is no number means the first.
#[derive(Clone, Default, serde::Deserialize)]
pub struct PageNumber(String);

impl PageNumber {
    pub fn get(&self) -> usize {
        self.0.parse().unwrap_or(1).max(1)
    }
}

impl<'a, T> Sheet<'a, T> {
    /// The page that was asked for, or the nearest that there is.
    pub fn of(all: &'a [T], size: usize, asked: &PageNumber) -> Self {
        let number = asked.get().min(all.len().div_ceil(size).max(1));
        let start = (number - 1) * size;
        Self { items: all.chunks(size).nth(number - 1).unwrap_or_default(), number, start, total: all.len() }
    }

    /// Links to the neighbours, if there are any. `url` is that of the first page.
    pub fn pager(&self, url: &str) -> Markup {
        let end = self.start + self.items.len();
        let to = |page: usize| links::with(url, &[("page", &page.to_string())]);
        html! {
            @if self.items.len() < self.total {
                nav.pager aria-label="Pages" {
                    span { (number(self.start + 1)) " to " (number(end)) " of " (number(self.total)) }
                    @if self.number > 1 { a.button href=(to(self.number - 1)) rel="prev" { "Previous" } }
                    @if end < self.total { a.button href=(to(self.number + 1)) rel="next" { "Next" } }
                }
            }
        }
    }
}
