//! Everything that the commands print goes through here, so no customer's text steers a terminal.

use std::fmt::Display;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use whasp_inbox_core::backend::{cut, printable};

const MAX_CELL_CHARS: usize = 70;

/// Standard output has been closed.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Writes bytes as they are.
pub fn write(to: &mut impl Write, bytes: &[u8]) -> Result<()> {
    match to.write_all(bytes).and_then(|()| to.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

/// Prints one line.
pub fn line(text: impl Display) -> Result<()> {
    write(&mut io::stdout(), format!("{}\n", printable(&text.to_string())).as_bytes())
}

/// Prints one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string(value)?)
}

/// Prints a command's outcome: `value` with `--json`, else `text`.
pub fn outcome(as_json: bool, value: &impl Serialize, text: impl Display) -> Result<()> {
    if as_json { json(value) } else { line(text) }
}

/// Prints a text of any number of lines, in a column beside its label.
pub fn field(label: &str, text: impl Display) -> Result<()> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels
        .zip(text.to_string().split('\n'))
        .try_for_each(|(label, text)| line(format!("{label:15} {text}").trim_end()))
}

/// Prints a table. Long cells are cut, but never the first, which is an id.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let cell = |(column, text): (usize, String)| {
        cut(&printable(&text), if column == 0 { usize::MAX } else { MAX_CELL_CHARS })
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().enumerate().map(cell)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().try_for_each(|text| line(text.trim_end()))
}

/// Prints two texts of any length in two columns.
pub fn side_by_side(header: [&str; 2], texts: [String; 2]) -> Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL)
        .set_content_arrangement(ContentArrangement::DynamicFullWidth)
        .set_width(100);
    table
        .set_header(header)
        .add_row(texts.map(|text| text.lines().map(printable).collect::<Vec<_>>().join("\n")));
    table.set_constraints([ColumnConstraint::Absolute(Width::Percentage(50)); 2]);
    table.lines().try_for_each(line)
}

/// Prints a line for the person, not for the pipe.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// A running count, shown only on a terminal.
pub fn progress(what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} {msg} ({elapsed})")
        .expect("the template is written here");
    let bar = ProgressBar::new_spinner()
        .with_style(style)
        .with_message(what)
        .with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// Goes on only if the person agrees, or has said `--yes`.
pub fn confirm(yes: bool, question: impl Display) -> Result<()> {
    if yes {
        return Ok(());
    }
    note(format_args!("{question} [y/N]"));
    let answer = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    Ok(())
}

/// "1 turn", "2 turns".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
