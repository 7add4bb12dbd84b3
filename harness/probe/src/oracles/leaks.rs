//! A reply shows neither a stack trace nor a secret.

use super::*;

expressions! {
    TRACE = r#"Traceback \(most recent call last\)|File \\?"[^"]+", line [0-9]+, in |(\n|\\n)\s+at [^\n]*:[0-9]+(:[0-9]+)?\)?|goroutine [0-9]+ \[running\]|panicked at \S+:[0-9]+"#;
}

pub(super) fn check_stack(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    // An accepted call may be reading a log or source code.
    scene.judge(
        NO_STACK_TRACE,
        !outcome.is_accepted() && !outcome.reply.is_private(),
    )?;
    let mut strings = outcome.reply.strings().into_iter();
    let frame = strings.find_map(|it| TRACE.find(it))?.as_str().trim();
    let what = format!("gave a stack trace: `{}`", text::clip(frame, 160));
    Some(Finding::new(NO_STACK_TRACE, outcome, what).expecting_no(outcome, TRACE.as_str()))
}

pub(super) fn check_secret(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let leak = scene.found(NO_SECRET, outcome.leak.as_ref())?;
    let (before, length) = (&leak.before, leak.length.min(40));
    let what = format!(
        "gave a secret that the server was given: {}***",
        before.trim_start()
    );
    // The case must not hold the secret. Unless a variable does, it looks for as many characters in the same place.
    let expression = format!(r"{}[^\s*]{{{length}}}", regex::escape(before));
    let finding = Finding::new(NO_SECRET, outcome, what).expecting_no(outcome, &expression);
    match leak.variable.clone().filter(|_| finding.expects.is_some()) {
        Some(name) => Some(finding.expecting(outcome, Expect::WithoutVariable(name))),
        None => Some(finding),
    }
}
