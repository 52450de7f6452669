//! The `.env` file in the working folder.
//!
//! dotenvy reads it. But it would stop at another program's line that it cannot read, drop a `$name`
//! that is not set, take the first of two values, and quote a secret in its error.

use std::collections::HashMap;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};

use crate::flags::is_setting;

/// Adds the file's settings to the environment, where they are not set already.
pub fn load() -> Result<()> {
    let bytes = match std::fs::read(".env") {
        // Python's virtual environments are often folders of this name.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => return Ok(()),
        read => read.context("cannot read .env")?,
    };
    let (text, mut seen) = (String::from_utf8_lossy(&bytes), HashMap::new());
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        ensure!(
            !line.contains(['\0', '\r']),
            "cannot read .env: save it as UTF-8, with LF or CRLF line ends"
        );
        if let Some(name) = line.split([' ', '\t', '=', ':']).find(|word| !matches!(*word, "" | "export"))
            && is_setting(name)
        {
            let value = value(line, name).with_context(|| format!("in line {number} of .env"))?;
            ensure!(*seen.entry(name).or_insert(value.clone()) == value, "in .env, {name} is set twice");
        }
        let _ = dotenvy::from_read(line.as_bytes());
    }
    Ok(())
}

/// The line's value, if it is sure to be what was meant.
fn value(line: &str, name: &str) -> Result<String> {
    let parse = |line: &str| dotenvy::from_read_iter(line.as_bytes()).next()?.ok().map(|(_, value)| value);
    ensure!(!line.contains('\u{fffd}'), "save the file as UTF-8");
    let (value, literal) = (parse(line).zip(parse(&line.replace('$', "\u{fffd}")))).context(
        "write NAME=value, with single quotes around a value that has a space, a quote, a $ or a \\",
    )?;
    let is_set = |rest: &str| std::env::var_os(rest.strip_prefix('{')?.split_once('}')?.0);
    ensure!(
        value == literal.replace('\u{fffd}', "$")
            || literal.split('\u{fffd}').skip(1).all(|rest| is_set(rest).is_some()),
        "{name} holds a $: put the value in single quotes, or write ${{NAME}} for a variable that is set"
    );
    Ok(value)
}
