//! Cutting a text into messages that fit, each of which is shown as it was in the whole.

use unicode_segmentation::UnicodeSegmentation;

use super::markup::{FENCE, Span, spans, starts_block};

/// The longest WhatsApp message, in UTF-16 units.
pub const MAX_PART_UNITS: usize = 4096;
/// Where a text may be cut, best first.
const BOUNDARIES: [&str; 7] = ["\n\n", "\n", ". ", "! ", "? ", "。", " "];
const QUOTE: &str = "> ";

/// The messages of `text`. Only the white space at a cut is dropped, and never a line's indent.
///
/// A fenced block or other marked span that fits one message is not cut. A longer one is closed at
/// the cut and opened again, and so is a quotation.
pub fn split(text: &str) -> impl Iterator<Item = String> {
    let text = if text.trim().contains('\n') { text.trim_end() } else { text.trim() };
    let spans = if fitting(text, MAX_PART_UNITS) < text.len() { spans(text) } else { Vec::new() };
    let mut cutter = Cutter { text, spans, start: 0 };
    cutter.start = cutter.resume(0);
    std::iter::from_fn(move || (cutter.start < text.len()).then(|| cutter.next_message())).flatten()
}

/// The length in bytes of the longest start of `text` that has at most `max` UTF-16 units.
fn fitting(text: &str, max: usize) -> usize {
    let mut units = 0;
    let over = text.char_indices().find(|(_, c)| {
        units += c.len_utf16();
        units > max
    });
    over.map_or(text.len(), |(at, _)| at)
}

struct Cutter<'a> {
    text: &'a str,
    spans: Vec<Span>,
    /// Where the next message starts.
    start: usize,
}

impl Cutter<'_> {
    /// The next message, unless it would be blank.
    fn next_message(&mut self) -> Option<String> {
        let (start, opening) = (self.start, self.opening(self.start));
        let mut room = MAX_PART_UNITS - opening.len();
        loop {
            let cut = self.cut(room);
            let (body, closing) = (self.text[start..cut].trim_end(), self.closing(cut));
            if opening.len() + body.encode_utf16().count() + closing.len() <= MAX_PART_UNITS {
                self.start = self.resume(cut);
                return (!body.is_empty()).then(|| [&opening, body, &closing].concat());
            }
            room -= closing.len();
        }
    }

    /// Where a message with this much room ends.
    fn cut(&self, room: usize) -> usize {
        let (text, start) = (self.text, self.start);
        let limit = start + fitting(&text[start..], room);
        if limit == text.len() {
            return limit;
        }
        let whole = |at| {
            let fits = |span: &Span| fitting(&text[span.range.clone()], MAX_PART_UNITS) == span.range.len();
            self.around(at).find(|span| span.range.start > start && fits(span))
        };
        let limit = whole(limit).map_or(limit, |span| span.range.start);
        let harmless = |at: usize| {
            let (end, next) = (text[..at].trim_end().len(), self.resume(at));
            // A span that is cut keeps some of its text on each side.
            let has_both = |span: &Span| {
                end > span.range.start + span.mark.len() && next < span.range.end - span.mark.len()
            };
            self.around(at).all(has_both)
                && whole(at).is_none()
                && (text[..next].ends_with('\n') || !starts_block(&text[next..]))
        };
        // The best boundary that leaves the message at least half full.
        let half = text.ceil_char_boundary(start + (limit - start) / 2);
        let boundaries = BOUNDARIES.into_iter().flat_map(|mark| {
            text[half..limit].rmatch_indices(mark).map(move |(at, _)| half + at + mark.len())
        });
        let graphemes = std::iter::once_with(|| {
            let beyond = &text[start..text.ceil_char_boundary(limit + 1)];
            beyond.grapheme_indices(true).rev().map(|(at, _)| start + at).filter(|at| *at > start)
        });
        boundaries.chain(graphemes.flatten()).find(|at| harmless(*at)).unwrap_or(limit)
    }

    /// Where the text goes on after a cut.
    fn resume(&self, cut: usize) -> usize {
        let word = self.text.len() - self.text[cut..].trim_start().len();
        let gap = self.text[..cut].trim_end().len();
        let line = self.text[gap..word].rfind('\n').map(|at| gap + at + 1).or((gap == 0).then_some(0));
        // An indent so wide that it cannot be shown must not fill a message by itself.
        line.filter(|line| word - line < MAX_PART_UNITS / 4).unwrap_or(word)
    }

    /// The spans that a cut here would part, outermost first.
    fn around(&self, at: usize) -> impl DoubleEndedIterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.range.start < at && at < span.range.end)
    }

    fn opening(&self, at: usize) -> String {
        let marks: String = self.around(at).map(|span| span.mark).collect();
        let line = self.text[..at].rsplit('\n').next().unwrap_or_default();
        match marks.as_str() {
            FENCE => format!("{FENCE}\n"),
            _ if line.starts_with(QUOTE) => format!("{QUOTE}{marks}"),
            _ => marks,
        }
    }

    fn closing(&self, at: usize) -> String {
        let marks: String = self.around(at).rev().map(|span| span.mark).collect();
        if marks == FENCE { format!("\n{FENCE}") } else { marks }
    }
}
