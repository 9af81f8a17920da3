//! Printing a plan, in the format that was asked for.

use anyhow::Result;
use nodeherd_wire::v1::Plan;

use crate::manifests::Manifests;
use crate::output::{self, Format};
use crate::{plan_markdown, plan_text};

pub fn show(plan: &Plan, manifests: &Manifests, format: Format) -> Result<()> {
    let warnings: Vec<_> = plan.warnings.iter().map(|warning| manifests.describe(warning)).collect();
    if format == Format::Markdown {
        return Format::Table.print(plan, || plan_markdown::render(plan, &warnings));
    }
    for warning in warnings {
        output::note(format_args!("warning: {warning}"));
    }
    format.print(plan, || plan_text::render(plan))
}
