//! Printing a plan, in the format that was asked for.

use std::borrow::Cow;

use anyhow::Result;
use nodeherd_wire::v1::Plan;

use crate::manifests::Manifests;
use crate::output::{self, Format};
use crate::{plan_markdown, plan_text};

pub fn show(plan: &Plan, manifests: &Manifests, format: Format) -> Result<()> {
    let mut plan = Cow::Borrowed(plan);
    // An undo has no file that could carry an approval.
    if manifests.len() == 0 {
        for hold in plan.to_mut().clusters.iter_mut().flat_map(|cluster| &mut cluster.holds) {
            hold.approval.clear();
        }
    }
    let plan = &*plan;
    let warnings: Vec<_> = plan.warnings.iter().map(|warning| manifests.describe(warning)).collect();
    if format == Format::Markdown {
        return Format::Table.print(plan, || plan_markdown::render(plan, &warnings));
    }
    for warning in warnings {
        output::note(format_args!("warning: {warning}"));
    }
    format.print(plan, || plan_text::render(plan))
}
