//! Markdown, turned into WhatsApp's markup.
//!
//! WhatsApp has bold, italics, strikethrough, code, lists and quotations. A heading becomes bold, a
//! link is followed by its address, and a table becomes aligned columns in a fenced block.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::markup::FENCE;

/// Deeper lists and quotations are not indented further, and wider cells are not aligned, so that a
/// short text cannot become a huge one.
const MAX_DEPTH: usize = 6;
const MAX_COLUMN_CHARS: usize = 24;
/// No text has this, and the parser takes it for a letter.
const PAD: &str = "\u{fdd0}";

pub(super) fn to_whatsapp(markdown: &str) -> String {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let (markdown, mut writer) = (&padded(markdown), Writer::default());
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        let marks = match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
            _ => 0,
        };
        if marks > 0 && is_accident(markdown, &range) {
            writer.text(&markdown[range.start..range.start + marks]);
        } else {
            writer.take(event);
        }
    }
    writer.out.replace(PAD, "")
}

/// Markdown takes no `**` for bold that has Chinese or Japanese punctuation on one side and a word on
/// the other, as in `**注意：**请`. Models write it all the same, so such punctuation is padded.
fn padded(markdown: &str) -> String {
    let is_wide = |c: char| !c.is_ascii() && !c.is_alphanumeric() && !c.is_whitespace();
    let pad = |is: bool| if is { PAD } else { "" };
    let padded =
        |piece: &str| [pad(piece.starts_with(is_wide)), piece, pad(piece.ends_with(is_wide))].concat();
    markdown.split("**").map(padded).collect::<Vec<_>>().join("**")
}

/// Whether what reads as emphasis is part of a sum, a dial code or an address, such as `2*3 + 4*5`.
fn is_accident(markdown: &str, span: &Range<usize>) -> bool {
    let (before, after) = markdown.as_bytes().split_at(span.start);
    let is_inside = |byte: &u8| byte.is_ascii_alphanumeric();
    before.last().is_some_and(|byte| is_inside(byte) || (*byte == b'/' && after[0] == b'_'))
        || after.get(span.len()).is_some_and(is_inside)
}

#[derive(Default)]
struct Writer {
    out: String,
    /// The line ends that are owed before the next text.
    gap: usize,
    /// What begins each line, for each list item and quotation that is open.
    indents: Vec<&'static str>,
    /// Takes the place of the indents from this depth on, in the first line of an item.
    bullet: Option<(usize, String)>,
    /// For each open list, its next number if it has numbers.
    lists: Vec<Option<u64>>,
    /// The marks that should be open, each with how often, and those that are open on this line.
    wanted: Vec<(char, usize)>,
    open: Vec<char>,
    /// White space that is held back, since a mark only works right beside its text.
    space: String,
    /// For each open link, its address and its text so far.
    links: Vec<(String, String)>,
    /// While a code block or a table is read.
    code: Option<String>,
    table: Option<Vec<Vec<String>>>,
}

impl Writer {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.code.is_some() => {
                self.code.iter_mut().for_each(|it| it.push_str(&text))
            }
            Event::Code(code) if self.table.is_none() && !code.contains('`') => {
                self.text(&format!("`{code}`"))
            }
            Event::InlineHtml(tag) if ["<br>", "<br/>", "<br />"].contains(&&*tag) => self.text("\n"),
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.text(&text)
            }
            Event::SoftBreak | Event::HardBreak => self.text("\n"),
            Event::TaskListMarker(done) => self.text(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                self.end_block();
                self.text("———");
                self.end_block();
            }
            // The parser has not been asked for mathematics or footnotes.
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Strong => self.want('*'),
            Tag::Emphasis => self.want('_'),
            Tag::Strikethrough => self.want('~'),
            Tag::Heading { .. } => {
                self.end_block();
                self.want('*');
            }
            Tag::BlockQuote(_) => {
                self.end_block();
                self.indents.push(if self.indents.contains(&"> ") { "" } else { "> " });
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => self.start_item(),
            Tag::Link { link_type: LinkType::Email, .. } => self.links.push(Default::default()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.trim_start_matches("mailto:").into(), String::new()));
            }
            Tag::CodeBlock(_) => self.code = Some(String::new()),
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|rows| rows.push(Vec::new())),
            Tag::TableCell => self.row().into_iter().for_each(|row| row.push(String::new())),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong => self.unwant('*'),
            TagEnd::Emphasis => self.unwant('_'),
            TagEnd::Strikethrough => self.unwant('~'),
            TagEnd::Heading(_) => {
                self.unwant('*');
                self.end_block();
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) => {
                self.indents.pop();
                self.end_block();
            }
            TagEnd::Item => {
                if self.bullet.is_some() {
                    self.write("");
                }
                self.indents.pop();
                self.end_line(1);
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::Link | TagEnd::Image => match self.links.pop().unwrap_or_default() {
                (address, text) if text.is_empty() => self.text(&address),
                (address, text) if address.is_empty() || address == text => {}
                (address, _) => self.text(&format!(" ({address})")),
            },
            TagEnd::CodeBlock => self.code.take().into_iter().for_each(|code| self.fenced(&code)),
            TagEnd::Table => self.table.take().into_iter().for_each(|rows| self.fenced(&columns(&rows))),
            _ => {}
        }
    }

    fn start_item(&mut self) {
        self.end_line(1);
        let own = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
            _ => "- ".into(),
        };
        self.bullet.get_or_insert((self.indents.len(), String::new())).1 += &own;
        self.indents.push("   ");
    }

    fn row(&mut self) -> Option<&mut Vec<String>> {
        self.table.as_mut()?.last_mut()
    }

    fn want(&mut self, mark: char) {
        match self.wanted.iter_mut().find(|(wanted, _)| *wanted == mark) {
            Some((_, times)) => *times += 1,
            None => self.wanted.push((mark, 1)),
        }
    }

    fn unwant(&mut self, mark: char) {
        self.wanted.retain_mut(|(wanted, times)| {
            *times -= usize::from(*wanted == mark);
            *times > 0
        });
    }

    /// Closes the marks that are open, but for this many.
    fn close(&mut self, kept: usize) {
        self.out.extend(self.open.drain(kept..).rev());
    }

    /// No mark reaches over the end of a line.
    fn end_line(&mut self, gap: usize) {
        self.close(0);
        self.space.clear();
        self.gap = self.gap.max(gap);
    }

    fn end_block(&mut self) {
        self.end_line(if self.lists.is_empty() { 2 } else { 1 });
    }

    fn text(&mut self, text: &str) {
        self.links.last_mut().into_iter().for_each(|(_, said)| said.push_str(text));
        if let Some(cell) = self.row().and_then(|row| row.last_mut()) {
            return cell.push_str(&text.replace('\n', " "));
        }
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.end_line(1);
            }
            let words = line.trim();
            let (before, after) = line.split_once(words).filter(|_| !words.is_empty()).unwrap_or((line, ""));
            self.space += before;
            if !words.is_empty() {
                self.write(words);
                self.space += after;
            }
        }
    }

    /// Writes what is owed before some words, and then those.
    fn write(&mut self, words: &str) {
        if self.gap > 0 || self.out.is_empty() {
            let gap = std::mem::take(&mut self.gap);
            self.out += &"\n".repeat(if self.out.is_empty() { 0 } else { gap });
            let (depth, bullet) = self.bullet.take().unwrap_or((self.indents.len(), String::new()));
            self.out.extend(self.indents.iter().take(depth.min(MAX_DEPTH)).copied().chain([&*bullet]));
        }
        let kept = self.open.iter().zip(&self.wanted).take_while(|(open, (mark, _))| *open == mark).count();
        self.close(kept);
        self.out += &std::mem::take(&mut self.space);
        self.open.extend(self.wanted[kept..].iter().map(|(mark, _)| mark));
        self.out.extend(&self.open[kept..]);
        self.out += words;
    }

    fn fenced(&mut self, text: &str) {
        self.end_block();
        if !text.trim().is_empty() {
            self.write(&format!("{FENCE}\n{}\n{FENCE}", text.trim_end()));
        }
        self.end_block();
    }
}

fn columns(rows: &[Vec<String>]) -> String {
    let width = |column| {
        let lengths = rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count());
        lengths.max().unwrap_or(0).min(MAX_COLUMN_CHARS)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[test]
fn each_kind_of_markdown_has_its_markup() {
    let cases = [
        ("plain, 2 * 3 and snake_case_name", "plain, 2 * 3 and snake_case_name"),
        ("**bold**, __bold__, *italic* and ~~gone~~", "*bold*, *bold*, _italic_ and ~gone~"),
        ("***both*** and **a *b* c**", "_*both*_ and *a _b_ c*"),
        ("2*15 + 3*10, 2**3 + 4**5", "2*15 + 3*10, 2**3 + 4**5"),
        ("*456*1# or https://a.example/__init__.py", "*456*1# or https://a.example/__init__.py"),
        ("**注意：**请带**护照**和**“票”**来", "*注意：*请带*护照*和*“票”*来"),
        ("✅ **Booked** 🎉\n\n— **Total:** 5 €", "✅ *Booked* 🎉\n\n— *Total:* 5 €"),
        ("**two\nlines**", "*two*\n*lines*"),
        ("# A **big** title\ntext", "*A big title*\n\ntext"),
        ("one\n\n\n\ntwo  \nthree<br>four", "one\n\ntwo\nthree\nfour"),
        ("`a **b**` and ``a ` b``", "`a **b**` and a ` b"),
        ("```rust\nlet **x**;\n\n  y\n```\nafter", "```\nlet **x**;\n\n  y\n```\n\nafter"),
        ("Days:\n* Mon\n* **Tue**\n  + late\n\nend", "Days:\n\n- Mon\n- *Tue*\n   - late\n\nend"),
        ("3. a\n\n3. b\n   c", "3. a\n4. b\n   c"),
        ("- [x] done\n- [ ] not\n-", "- ☑ done\n- ☐ not\n- "),
        ("> a\n> > b\n\nc", "> a\n\n> b\n\nc"),
        ("> - a\n> - b", "> - a\n> - b"),
        (
            "[menu](https://a.example/m_1) <https://b.example>",
            "menu (https://a.example/m_1) https://b.example",
        ),
        ("![](https://a.example/p.png) <a@b.example>", "https://a.example/p.png a@b.example"),
        ("a\n\n---\nb", "a\n\n———\n\nb"),
        ("| Day | Time |\n|-|-|\n| **Monday** | `9` |", "```\nDay     Time\nMonday  9\n```"),
        ("1 &lt; 2, \\# <your name>", "1 < 2, # <your name>"),
        (" \n", ""),
    ];
    for (markdown, expected) in cases {
        assert_eq!(to_whatsapp(markdown), expected, "{markdown}");
    }
}
