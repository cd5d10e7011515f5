//! Follows a command's words through builtins, shells and wrappers to the program that starts.

use super::Invocation;
use super::options::Args;
use super::scope::{ANDROID_SERIAL, ITEM_BREAK, UNKNOWN};
use super::script::{Reader, Step};
use super::words::assignment;

/// For a program that starts another: its options that take a value, and how many operands it keeps.
fn wrapper(program: &str) -> Option<(&'static str, usize)> {
    Some(match program {
        "env" => ("u C S P unset chdir split-string", 0),
        "sudo" | "doas" => ("u g h p C D R T U r t user group host prompt chdir role type", 0),
        "timeout" | "gtimeout" => ("s k signal kill-after", 1),
        "xargs" => ("a d E I J L n P s arg-file delimiter max-args max-procs max-chars", 0),
        "nice" | "ionice" => ("n c adjustment class classdata", 0),
        "time" => ("f o format output", 0),
        "stdbuf" => ("i o e input output error", 0),
        "watch" => ("n interval", 0),
        "caffeinate" => ("t w", 0),
        "exec" => ("a", 0),
        "flock" => ("w E timeout conflict-exit-code", 1),
        "taskset" | "chrt" => ("", 1),
        "command" | "builtin" | "nohup" | "setsid" | "busybox" | "unbuffer" | "winpty" | "arch"
        | "start" | "call" => ("", 0),
        _ => return None,
    })
}

/// The bare name: `/sdk/ADB.exe`, `$ADB` and `%ACME_ADB%` all give `adb`.
fn program_name(word: &str, args: &[String]) -> String {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
    if file.starts_with(['$', '%']) {
        let variable = file.trim_matches(['$', '%', '{', '}']);
        match variable.rsplit(['_', ':']).next() {
            Some("adb") => return "adb".to_owned(),
            // `$TERMINAL_EMULATOR` is no Android emulator, but it takes no AVD either.
            Some("emulator") if args.iter().any(|arg| arg == "-avd" || arg.starts_with('@')) => {
                return "emulator".to_owned();
            }
            _ => {}
        }
    }
    match file.rsplit_once('.') {
        Some((stem, "exe" | "cmd" | "bat")) => stem.to_owned(),
        _ => file,
    }
}

impl Reader<'_> {
    /// Judges a simple command, which may call one of the script's own functions.
    pub fn run(&mut self, words: &[String]) -> Step {
        // Taken out while it runs, so that a function that calls itself is read once.
        let function = words.first().and_then(|name| self.functions.remove_entry(name));
        let Some((name, body)) = function else { return self.launch(words) };
        let outer = self.scope.arguments();
        self.set_arguments(&words[1..])?;
        self.node(&body)?;
        self.functions.insert(name, body);
        self.set_arguments(&outer)
    }

    fn set_arguments(&mut self, args: &[String]) -> Step {
        self.spend(args.iter().map(|arg| arg.len() + 1).sum::<usize>() + 32)?;
        self.scope.set_arguments(args);
        Ok(())
    }

    fn launch(&mut self, words: &[String]) -> Step {
        let Some((first, args)) = words.split_first() else { return Ok(()) };
        let program = match first.strip_prefix("${").and_then(|name| name.strip_suffix('}')) {
            Some(name) if self.scope.is_hosts(name, "EMULATOR") => "emulator".to_owned(),
            _ => program_name(first, args),
        };
        self.printed = None;
        // Each wrapper and each `find` reads all the words after it again.
        self.spend(args.len())?;
        if let Some((valued, operands)) = wrapper(&program) {
            return self
                .child(|reader| reader.wrapped(&program, Args::new(args, valued), operands));
        }
        match program.as_str() {
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" | "fish" | "${shell}" => {
                self.child(|reader| reader.shell(args))
            }
            "su" | "cmd" | "powershell" | "pwsh" => {
                let flags = ["-c", "--command", "-command", "/c", "//c", "/k"];
                let is_flag =
                    |arg: &String| flags.iter().any(|flag| arg.eq_ignore_ascii_case(flag));
                let script = args.iter().position(is_flag).map_or(&[][..], |at| &args[at + 1..]);
                self.child(|reader| reader.script(&script.join(" ")))
            }
            "eval" => self.nested(|reader| reader.script(&args.join(" "))),
            "trap" => self.child(|reader| reader.script(args.first().map_or("", String::as_str))),
            "xcrun" => self.child(|reader| reader.launch(xcrun_tool(args))),
            _ => {
                self.builtin(&program, args)?;
                let piped = self.input.is_some();
                let call = Invocation { program: &program, args, piped, scope: &self.scope };
                if let Some(refusal) = (self.rule)(&call) {
                    return Err(refusal);
                }
                if program == "find" { self.find_actions(args) } else { Ok(()) }
            }
        }
    }

    fn child(&mut self, step: impl FnOnce(&mut Self) -> Step) -> Step {
        self.nested(|reader| reader.subshell(step))
    }

    fn wrapped(&mut self, program: &str, mut args: Args<'_>, operands: usize) -> Step {
        let mut keeps_environment = !matches!(program, "sudo" | "doas");
        let mut placeholder = None;
        let mut split = None;
        for (name, value) in args.leading_options() {
            match (program, name, value) {
                ("command", "v" | "V", _) => {
                    self.printed = args.rest.first().cloned();
                    return Ok(());
                }
                ("env", "i" | "ignore-environment", _) => keeps_environment = false,
                ("env", "u" | "unset", Some(variable)) => self.scope.unset(variable),
                ("env", "S" | "split-string", _) => split = value,
                ("env", "C" | "chdir", Some(folder)) | ("sudo", "D" | "chdir", Some(folder)) => {
                    self.change_folder(folder)?;
                }
                ("sudo", "E" | "preserve-env", _) => {
                    keeps_environment |= value.is_none_or(|names| names.contains(ANDROID_SERIAL));
                }
                ("xargs", "I" | "J", _) => placeholder = value,
                _ => {}
            }
        }
        let mut rest = args.rest.get(operands..).unwrap_or_default();
        if program == "env" && rest.first().is_some_and(|word| word == "-") {
            (keeps_environment, rest) = (false, &rest[1..]);
        }
        if !keeps_environment {
            self.scope.unset(ANDROID_SERIAL);
        }
        while let Some(word) = rest.first().filter(|word| assignment(word).is_some()) {
            self.assign(word, true);
            rest = &rest[1..];
        }
        match (program, split) {
            (_, Some(start)) => self.script(&format!("{start} {}", rest.join(" "))),
            ("watch", _) => self.script(&rest.join(" ")),
            ("flock", _) if rest.first().is_some_and(|word| word == "-c") => self.shell(rest),
            ("xargs", _) => self.xargs(rest, placeholder),
            _ => self.launch(rest),
        }
    }

    fn xargs(&mut self, words: &[String], placeholder: Option<&str>) -> Step {
        let input = self.input.take().unwrap_or_else(|| UNKNOWN.to_owned());
        let Some(placeholder) = placeholder.filter(|text| !text.is_empty()) else {
            let items = input.split_whitespace().map(str::to_owned);
            return self.launch(&words.iter().cloned().chain(items).collect::<Vec<_>>());
        };
        let size: usize = words.iter().map(|word| word.len() + 1).sum();
        let uses: usize = words.iter().map(|word| word.matches(placeholder).count()).sum();
        input.lines().try_for_each(|line| {
            self.spend(size + uses * line.len())?;
            self.launch(&words.iter().map(|w| w.replace(placeholder, line)).collect::<Vec<_>>())
        })
    }

    fn shell(&mut self, args: &[String]) -> Step {
        // `+x` turns off what `-x` turns on, and is read in the same way.
        let as_option =
            |arg: &String| arg.strip_prefix('+').map_or(arg.clone(), |on| format!("-{on}"));
        let args: Vec<_> = args.iter().map(as_option).collect();
        let mut args = Args::new(&args, "o O rcfile init-file");
        let options = args.leading_options();
        let has = |letter| options.iter().any(|(name, _)| *name == letter);
        if has("n") {
            return Ok(());
        }
        match args.rest {
            [_, ..] if has("c") && self.plain_words => self.script(&args.rest.join(" ")),
            [script, rest @ ..] if has("c") => {
                self.set_arguments(rest.get(1..).unwrap_or_default())?;
                self.script(script)
            }
            // A script in a file is not read.
            [file, ..] if !has("s") && file != "-" => Ok(()),
            _ => self.input.take().map_or(Ok(()), |script| self.script(&script)),
        }
    }

    fn find_actions(&mut self, args: &[String]) -> Step {
        args.split(|arg| arg == ";" || arg == "+").try_for_each(|clause| {
            let is_action =
                |arg: &String| matches!(&**arg, "-exec" | "-execdir" | "-ok" | "-okdir");
            match clause.iter().position(is_action) {
                Some(at) => self.child(|reader| reader.launch(&clause[at + 1..])),
                None => Ok(()),
            }
        })
    }

    /// Notes what a command does to the shell's state, or plainly prints.
    fn builtin(&mut self, program: &str, args: &[String]) -> Step {
        let mut operands = args.iter().filter(|arg| !arg.starts_with('-'));
        let has_flag = |letter| args.iter().any(|arg| arg.starts_with('-') && arg.contains(letter));
        match program {
            "cd" | "pushd" | "popd" => {
                let usual = if args.is_empty() && program == "cd" { "${HOME}" } else { UNKNOWN };
                self.change_folder(operands.next().map_or(usual, String::as_str))?;
            }
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                let export = program == "export" || has_flag('x');
                for word in operands {
                    match self.scope.get(word).map(str::to_owned) {
                        Some(value) => {
                            self.spend(value.len())?;
                            self.scope.set(word, value, export);
                        }
                        None if assignment(word).is_none() => {
                            self.scope.set(word, format!("${{{word}}}"), export);
                        }
                        None => self.assign(word, export),
                    }
                }
            }
            "set" if args.first().is_some_and(|arg| arg == "--") => {
                self.set_arguments(&args[1..])?
            }
            // As in `cmd`. In a POSIX shell nobody writes this.
            "set" => operands.take(1).for_each(|word| self.assign(word, true)),
            "unset" => operands.for_each(|name| self.scope.unset(name)),
            "read" => operands.for_each(|name| self.scope.set(name, UNKNOWN.to_owned(), false)),
            "shift" => {
                let count = operands.next().and_then(|count| count.parse().ok()).unwrap_or(1);
                let arguments = self.scope.arguments();
                self.set_arguments(arguments.get(count..).unwrap_or_default())?;
            }
            "echo" => {
                let flags = args.iter().take_while(|arg| matches!(&***arg, "-n" | "-e")).count();
                self.printed = Some(args[flags..].join(" "));
            }
            "printf" => {
                self.printed = match args {
                    [format, rest @ ..] if format == "%s" || format == "%s\\n" => {
                        Some(rest.join("\n"))
                    }
                    [text] => Some(text.replace("\\n", "\n").trim_end().to_owned()),
                    _ => None,
                };
            }
            "which" | "where" => self.printed = operands.next().cloned(),
            "pwd" => self.printed = self.scope.get("PWD").map(str::to_owned),
            "cat" if args.is_empty() => self.printed = self.input.take(),
            "cat" | "jq" => self.printed = args.last().and_then(|file| self.content_of(file)),
            _ => {}
        }
        Ok(())
    }

    /// The one file whose content is known is the host's device file, which names the session's device.
    pub fn content_of(&self, file: &str) -> Option<String> {
        let name = file.strip_prefix("${")?.strip_suffix('}')?;
        let device = self.scope.context.device.as_ref()?;
        self.scope.is_hosts(name, "DEVICE").then(|| device.id.clone())
    }

    fn change_folder(&mut self, folder: &str) -> Step {
        let folder = self.scope.locate(folder);
        self.spend(folder.len())?;
        self.scope.set("PWD", folder, false);
        Ok(())
    }

    pub fn assign(&mut self, word: &str, export: bool) {
        let Some((name, value)) = assignment(word) else { return };
        let value = match value.strip_prefix('(').and_then(|items| items.strip_suffix(')')) {
            Some(items) => {
                items.split_whitespace().collect::<Vec<_>>().join(&ITEM_BREAK.to_string())
            }
            None => value.to_owned(),
        };
        self.scope.set(name, value, export);
    }
}

/// The tool that `xcrun` runs, with its arguments. Its long options may have one dash or two.
fn xcrun_tool(mut args: &[String]) -> &[String] {
    while let Some(option) = args.first().filter(|arg| arg.starts_with('-')) {
        let taken = match option.trim_start_matches('-') {
            "f" | "find" => args.len(),
            "sdk" | "toolchain" => 2,
            _ => 1,
        };
        args = args.get(taken..).unwrap_or_default();
    }
    args
}
