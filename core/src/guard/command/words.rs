//! Turns a parsed word into the arguments that it stands for.
//!
//! A variable whose value is not known stays as the text `${NAME}`, so that a rule can still read it.

use std::mem;

use rable::{Node, NodeKind};

use super::scope::{ITEM_BREAK, UNKNOWN};
use super::script::{Reader, Step};

/// The arguments that one word has produced so far.
#[derive(Default)]
struct Fields {
    done: Vec<String>,
    current: String,
    /// Quotes make an argument even of nothing.
    started: bool,
    quote: Option<char>,
    split: bool,
    /// The word is a Windows path, whose backslashes were not meant as escapes.
    windows: bool,
}

impl Fields {
    fn end_field(&mut self) {
        if mem::take(&mut self.started) || !self.current.is_empty() {
            self.done.push(mem::take(&mut self.current));
        }
    }

    /// Adds the result of an expansion, which splits at spaces unless it is quoted.
    fn push_value(&mut self, value: &str) {
        for c in value.chars() {
            if self.split && (c == ITEM_BREAK || (self.quote.is_none() && c.is_whitespace())) {
                self.end_field();
            } else {
                self.current.push(c);
            }
        }
    }
}

impl Reader<'_> {
    pub fn expand_all(&mut self, words: &[Node]) -> Step<Vec<String>> {
        let mut fields = Fields { done: Vec::with_capacity(words.len()), ..Fields::default() };
        for word in words {
            // `export NAME=$VALUE` does not split its value.
            fields.split =
                !matches!(&word.kind, NodeKind::Word { value, .. } if assignment(value).is_some());
            self.expand(word, &mut fields)?;
            fields.end_field();
        }
        Ok(fields.done)
    }

    pub fn expand_whole(&mut self, word: &Node) -> Step<String> {
        let mut fields = Fields::default();
        self.expand(word, &mut fields)?;
        Ok(fields.current)
    }

    fn expand(&mut self, word: &Node, fields: &mut Fields) -> Step {
        let NodeKind::Word { value: raw, parts, .. } = &word.kind else { return Ok(()) };
        self.spend(raw.len())?;
        fields.quote = None;
        let unprefixed = assignment(raw).map_or(raw.as_str(), |(_, value)| value);
        fields.windows = unprefixed.get(1..3) == Some(":\\")
            || [".\\", "..\\", "%", "$env:"].iter().any(|start| unprefixed.starts_with(start));
        for (index, part) in parts.iter().enumerate() {
            let value = match &part.kind {
                NodeKind::WordLiteral { value } => {
                    let text = if index == 0 { self.tilde(value, fields) } else { value };
                    self.literal(text, fields)?;
                    continue;
                }
                NodeKind::AnsiCQuote { decoded: text, .. }
                | NodeKind::LocaleString { inner: text, .. }
                | NodeKind::BraceExpansion { content: text } => {
                    fields.current.push_str(text);
                    continue;
                }
                NodeKind::ParamExpansion { param, op, arg } => {
                    self.parameter(param, op.as_deref(), arg.as_deref().unwrap_or_default())?
                }
                NodeKind::CommandSubstitution { command, .. } => {
                    self.output_of(|reader| reader.node(command))?
                }
                NodeKind::ProcessSubstitution { command, .. } => {
                    self.output_of(|reader| reader.node(command))?;
                    UNKNOWN.to_owned()
                }
                NodeKind::ArithmeticExpansion { .. } => {
                    // The parser keeps no commands from within arithmetic.
                    self.substitutions_in(&raw.replace("$((", " (("))?;
                    UNKNOWN.to_owned()
                }
                _ => UNKNOWN.to_owned(),
            };
            self.spend(value.len())?;
            fields.push_value(&value);
        }
        Ok(())
    }

    /// Expands a `~` that starts a word or an assigned value, and returns what follows it.
    fn tilde<'t>(&self, text: &'t str, fields: &mut Fields) -> &'t str {
        let value = assignment(text).map_or(text, |(_, value)| value);
        let Some(rest) = value.strip_prefix('~') else { return text };
        fields.current.push_str(&text[..text.len() - value.len()]);
        let own = rest.is_empty() || rest.starts_with('/');
        fields.current.push_str(if own {
            self.scope.get("HOME").unwrap_or("${HOME}")
        } else {
            "/home/"
        });
        rest
    }

    /// Removes quotes. The parser leaves backticks, and deeply nested substitutions, as literal text.
    fn literal(&mut self, text: &str, fields: &mut Fields) -> Step {
        if fields.quote != Some('\'')
            && let Some(inner) = ["$(", "<(", ">("].iter().find_map(|open| text.strip_prefix(open))
            && let Some(inner) = inner.strip_suffix(')')
        {
            let output = self.output_of(|reader| reader.script(inner))?;
            fields.push_value(&output);
            return Ok(());
        }
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match (c, fields.quote) {
                (_, Some(quote)) if c == quote => fields.quote = None,
                (_, Some('\'')) => fields.current.push(c),
                ('\'' | '"', None) => (fields.quote, fields.started) = (Some(c), true),
                (' ', None) if fields.windows && fields.split => fields.end_field(),
                ('\\', quote) if !fields.windows => match chars.next() {
                    Some('\n') | None => {}
                    Some(next) if quote.is_none() || "$`\"\\".contains(next) => {
                        fields.current.push(next);
                    }
                    Some(next) => fields.current.extend([c, next]),
                },
                ('`', _) => {
                    let inner = backtick_body(&mut chars);
                    let output = self.output_of(|reader| reader.script(&inner))?;
                    fields.push_value(&output);
                }
                _ => fields.current.push(c),
            }
        }
        Ok(())
    }

    fn parameter(&mut self, param: &str, op: Option<&str>, arg: &str) -> Step<String> {
        let name = if param == "*" { "@" } else { param.trim_end_matches("[@]") };
        self.substitutions_in(arg)?;
        let known = self.scope.get(name);
        Ok(match (op, known) {
            (None | Some(":?" | "?"), _) => {
                known.map_or_else(|| format!("${{{name}}}"), str::to_owned)
            }
            (Some(":-" | ":=" | "-" | "="), Some(value)) if !value.is_empty() => value.to_owned(),
            // As far as we know the variable is unset, so its default applies.
            (Some(":-" | ":=" | "-" | "="), _) => {
                self.output_of(|reader| reader.try_script(&format!("echo {arg}")).map(drop))?
            }
            _ => UNKNOWN.to_owned(),
        })
    }

    /// Judges the commands within text where quotes are not special, such as a here-document.
    pub fn substitutions_in(&mut self, text: &str) -> Step {
        self.spend(text.len())?;
        if text.contains("$(") || text.contains('`') {
            let word = text.replace("\\\"", "").replace('"', "");
            self.output_of(|reader| reader.try_script(&format!(": \"{word} \"")).map(drop))?;
        }
        Ok(())
    }

    fn output_of(&mut self, step: impl FnOnce(&mut Self) -> Step) -> Step<String> {
        let input = self.input.take();
        self.printed = None;
        self.nested(|reader| reader.subshell(step))?;
        self.input = input;
        Ok(self.printed.take().unwrap_or_else(|| UNKNOWN.to_owned()))
    }
}

fn backtick_body(chars: &mut std::str::Chars<'_>) -> String {
    let mut body = String::new();
    while let Some(c) = chars.next().filter(|c| *c != '`') {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(escaped @ ('`' | '$' | '\\')) => body.push(escaped),
            other => body.extend([c].into_iter().chain(other)),
        }
    }
    body
}

/// Splits `NAME=value`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    })
}
