//! Finds the commands in a line of shell, without running it.

/// The words of each simple command, less redirections. A `$(...)` stays as text.
fn split(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let (mut quote, mut depth, mut is_redirected) = (None, 0, false);
    for c in line.chars().chain([';']) {
        match c {
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => word.get_or_insert_default().push(c),
            '(' | ')' => {
                depth += if c == '(' { 1 } else { -1 };
                word.get_or_insert_default().push(c);
            }
            _ if depth > 0 => word.get_or_insert_default().push(c),
            '\'' | '"' => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            '#' if word.is_none() => break,
            '<' | '>' => {
                words.extend(word.take().filter(|word| word != "2" && !is_redirected));
                is_redirected = true;
            }
            ' ' | '|' | '&' | ';' => {
                words.extend(word.take().filter(|_| !std::mem::take(&mut is_redirected)));
                if c != ' ' {
                    commands.push(std::mem::take(&mut words));
                }
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    commands.push(words);
    commands
}

/// Each call of `program`, from its name on: alone, or behind variables, `sudo` or another command's `--`.
pub fn calls(line: &str, program: &str) -> Vec<Vec<String>> {
    let call = |words: Vec<String>| {
        let first = words.iter().position(|word| word != "sudo" && !word.contains('='));
        let inner = words.iter().position(|word| word == "--").map(|dashes| dashes + 1);
        let start =
            [first, inner].into_iter().flatten().find(|at| words.get(*at).is_some_and(|it| it == program));
        start.map(|start| words[start..].to_vec())
    };
    split(line).into_iter().filter_map(call).collect()
}

#[test]
fn calls_are_found_wherever_a_shell_would_run_them() {
    let line = "A=1 sudo n a '' \"b c\" $(x y) > f 2>&1 | k -n n exec -- n d; echo n && n e # n f";
    assert_eq!(calls(line, "n"), [vec!["n", "a", "", "b c", "$(x y)"], vec!["n", "d"], vec!["n", "e"]]);
}
