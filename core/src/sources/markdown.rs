//! Markdown for text that was not written as Markdown.

/// A fenced block that nothing inside can close.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(3.max(longest_run(text) + 1));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches(['\r', '\n']))
}

/// A code span that nothing inside can close.
pub(super) fn code_span(text: &str) -> String {
    let ticks = "`".repeat(longest_run(text) + 1);
    let pad = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A command that the operator ran in the harness's own shell.
pub(super) fn shell_command(command: &str) -> String {
    fenced("sh", &format!("$ {command}"))
}

/// Adds a paragraph, unless it is blank.
pub(crate) fn append(body: &mut String, paragraph: &str) {
    if !paragraph.trim().is_empty() {
        body.push_str(if body.is_empty() { "" } else { "\n\n" });
        body.push_str(paragraph);
    }
}

fn longest_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fences_and_spans_outgrow_their_contents() {
        assert_eq!(fenced("", "a ```` b\n"), "`````\na ```` b\n`````");
        assert_eq!(code_span("/x `y`"), "`` /x `y` ``");
    }
}
