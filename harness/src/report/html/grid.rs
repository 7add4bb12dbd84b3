//! The page's grid: a row for each check, and a column for each revision.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};

use super::{Prose, Text, heading};
use crate::report::items::Item;
use crate::verdict::{CheckResult, Report};

/// A cell with a finding links to it among `groups`.
pub(super) fn section(out: &mut String, report: &Report, groups: &[&[Item<'_>]]) -> fmt::Result {
    let anchors: HashMap<_, _> = (groups.iter().enumerate())
        .map(|(index, group)| {
            (
                (&group[0].result.check.id, group[0].finding.status.name()),
                index,
            )
        })
        .collect();
    let revisions = BTreeSet::from_iter(report.results.iter().map(|result| result.revision));
    let rows = rows(report);
    heading(out, "checks", "Checks", rows.len())?;
    out.push_str("<div class=\"wide\"><table><thead><tr><th scope=\"col\">Check</th>");
    for revision in &revisions {
        write!(out, "<th scope=\"col\" class=\"narrow\">{revision}</th>")?;
    }
    out.push_str("</tr></thead><tbody>\n");
    for results in rows {
        let check = &results[0].check;
        let statuses = BTreeSet::from_iter(results.iter().map(|result| result.status().name()));
        write!(
            out,
            r#"<tr data-status="{}"><th scope="row"><b>{}</b> <span class="dim">{}</span>"#,
            Vec::from_iter(statuses).join(" "),
            Text(&check.id),
            Prose(&check.title)
        )?;
        let skips = results
            .iter()
            .filter_map(|result| Some(result.skip.as_ref()?.to_string()));
        for reason in BTreeSet::from_iter(skips) {
            write!(out, " <i class=\"dim\">{}</i>", Prose(&reason))?;
        }
        out.push_str("</th>");
        for revision in &revisions {
            let result = results.iter().find(|result| result.revision == *revision);
            let Some(status) = result.map(|result| result.status().name()) else {
                out.push_str("<td></td>");
                continue;
            };
            match anchors.get(&(&check.id, status)) {
                Some(index) => write!(
                    out,
                    r##" <td class="{status}"><a href="#finding-{index}">{status}</a></td>"##
                )?,
                None => write!(out, r#" <td class="{status}">{status}</td>"#)?,
            }
        }
        out.push_str("</tr>\n");
    }
    out.push_str("</tbody></table></div></section>\n");
    Ok(())
}

/// The results of each check, in the order of its worst.
fn rows(report: &Report) -> Vec<Vec<&CheckResult>> {
    let (mut rows, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for result in &report.results {
        let at = *places.entry(&result.check.id).or_insert_with(|| {
            rows.push(Vec::new());
            rows.len() - 1
        });
        rows[at].push(result);
    }
    rows
}
