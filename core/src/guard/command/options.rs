//! Tells a program's options from its operands, in the manner of `getopt_long`.

/// One argument, or one letter of a cluster such as `-rn`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arg<'a> {
    /// A name without its dashes, and its value if it takes one.
    Option(&'a str, Option<&'a str>),
    Operand(&'a str),
}

pub(super) struct Args<'a> {
    /// The arguments that have not been read.
    pub rest: &'a [String],
    /// The names that take a value, separated by spaces.
    valued: &'static str,
    cluster: &'a str,
    options_ended: bool,
}

impl<'a> Args<'a> {
    pub fn new(args: &'a [String], valued: &'static str) -> Self {
        Self { rest: args, valued, cluster: "", options_ended: false }
    }

    fn next_word(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().map(String::as_str)
    }

    fn takes_value(&self, name: &str) -> bool {
        self.valued.split(' ').any(|valued| valued == name)
    }

    /// Reads the options before the first operand, and leaves that operand in `rest`.
    pub fn leading_options(&mut self) -> Vec<(&'a str, Option<&'a str>)> {
        let mut options = Vec::new();
        loop {
            let unread = self.rest;
            match self.next() {
                Some(Arg::Option(name, value)) => options.push((name, value)),
                Some(Arg::Operand(_)) => {
                    self.rest = &unread[unread.len() - self.rest.len() - 1..];
                    return options;
                }
                None => return options,
            }
        }
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = Arg<'a>;

    fn next(&mut self) -> Option<Arg<'a>> {
        while self.cluster.is_empty() {
            let word = self.next_word()?;
            if self.options_ended || word == "-" || !word.starts_with('-') {
                return Some(Arg::Operand(word));
            }
            match word.strip_prefix("--") {
                None => self.cluster = &word[1..],
                Some("") => self.options_ended = true,
                Some(long) => {
                    return Some(match long.split_once('=') {
                        Some((name, value)) => Arg::Option(name, Some(value)),
                        None if self.takes_value(long) => Arg::Option(long, self.next_word()),
                        None => Arg::Option(long, None),
                    });
                }
            }
        }
        let (name, rest) = self.cluster.split_at(self.cluster.chars().next()?.len_utf8());
        if !self.takes_value(name) {
            self.cluster = rest;
            return Some(Arg::Option(name, None));
        }
        self.cluster = "";
        Some(Arg::Option(name, if rest.is_empty() { self.next_word() } else { Some(rest) }))
    }
}
