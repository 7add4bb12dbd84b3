//! The messages of runtimes and their libraries, each with the kind of exception that it belongs to.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::regex;

type Signatures = LazyLock<Vec<(&'static str, Regex)>>;

/// Each expression follows `before`.
macro_rules! signatures {
    ($before:literal; $($kind:literal = $words:literal;)*) => {
        LazyLock::new(|| vec![$(($kind, regex(concat!($before, "(", $words, ")")))),*])
    };
}

/// Only a mistake in the program produces these, wherever in a refusal they stand.
static MISTAKES: Signatures = signatures! {
    "";
    "AttributeError" = r"(object|(module|object) '[\w.]+') has no attribute '";
    "TypeError" = r"object is not (subscriptable|iterable|callable)|object cannot be interpreted as|unsupported operand type|not supported between instances of|can only concatenate|unhashable type|object of type '\w+' has no len|indices must be integers|is not JSON serializable|required positional argument|unexpected keyword argument|argument must be (a string|str)|expected str(ing)? (instance|or bytes)|argument of type '\w+' is not|can't (compare|subtract) offset-naive|not all arguments converted|not enough arguments for format|can't multiply sequence|takes (from )?\d+ .{0,12}positional arguments? but|got multiple values for|required keyword-only argument|object does not support (item|the)|can't be used in 'await'|a coroutine was expected|cannot unpack non-iterable|a bytes-like object is required|expected str, bytes or os.PathLike|object is not (a mapping|an iterator|reversible|awaitable)|argument after \*+ must be|bad operand type|unsupported format string passed|Unknown format code '|keys must be str, int|Unable to serialize unknown type|must be (str|real number), not \w|can't concat \w+ to";
    "TypeError" = r"Cannot (read|set|destructure) propert|\S+ is not (a function|iterable|a constructor)\b|Cannot convert undefined or null|Reduce of empty array|Converting circular structure|Do not know how to serialize|Assignment to constant|Cannot use 'in' operator|Cannot convert object to primitive|Cannot mix BigInt|Cannot assign to read only|cannot be invoked without 'new'|argument must be (of type|an instance of) .*Received|SQLite3 can only bind";
    "IndexError" = r"(list|string|tuple)( assignment)? index out of range|pop from (an )?empty|pop index out of range|Cannot choose from an empty sequence|Replacement index \d+ out of range";
    "NameError" = r"name '\w+' is not defined|cannot access local variable|referenced before assignment|No module named '|cannot import name '|Cannot access '\w+' before initialization|\b(require|__dirname|__filename) is not defined|Dynamic require of|Cannot find (module|package) '";
    "ValueError" = r"(max|min)\(\) (arg is an empty sequence|iterable argument is empty)|(not enough|too many) values to unpack|list\.remove\(x\)|range\(\) arg 3|slice step cannot be zero|Sample larger than population|empty range (for|in) randrange";
    "RuntimeError" = r"changed size during iteration|maximum recursion depth|Maximum call stack size|event loop is already running|cannot be called from a running event loop|objects created in a thread can only|Event loop is closed|no running event loop|no current event loop|operation on closed file|operate on a closed database|truth value of an? \w+ .{0,40}is ambiguous";
    "UnicodeError" = r"codec can't (en|de)code";
    "panic" = r"nil pointer dereference|index out of range \[|slice bounds out of range|interface conversion:|entry in nil map|called `\w+::unwrap\(\)`|index out of bounds: the len";
    "null reference" = r"NullPointerException|Object reference not set to an instance";
};

/// A library was handed bad input. An author may quote that in a refusal, so it counts only as the whole message.
static UNGUARDED: Signatures = signatures! {
    r"^([\w.]*([eE]rror|Exception): )?";
    "ReferenceError" = r"\w+ is not defined$";
    "ZeroDivisionError" = r"float (division|modulo)|integer (division or )?modulo by zero";
    "ValueError" = r"invalid literal for int\(\)|could not convert string to float|cannot convert float|math domain error|Invalid isoformat string|time data .* does not match format|substring not found$|\S+ is not in list$|empty separator$|embedded null|Incorrect padding|Invalid base64-encoded|\w+ requires at least (one|two) data point|no (median|mode) for empty data";
    "OverflowError" = r"math range error|date value out of range|int too large to convert|Python int too large|\(34, ";
    "format error" = r"Single '[{}]' encountered|expected '\}' before end|unmatched '\{' in format|unexpected '\{' in field|unsupported format character|incomplete format$|Invalid placeholder in string";
    "regular expression error" = r"(missing \), unterminated|unterminated character set|nothing to repeat|multiple repeat|unbalanced parenthesis|bad escape|bad character range).* at position \d|Invalid regular expression: /";
    "JSON error" = r"(Expecting \w+|Extra data|Unterminated string).*: line \d+ column|Unexpected (token|end of JSON|non-whitespace)|Expected .* in JSON at position";
    "RangeError" = r"Invalid (time value|array length|string length|count value)|toFixed\(\) digits|URI malformed|Invalid character$";
    "constraint error" = r"(SQLITE_\w+: )?(UNIQUE|NOT NULL|FOREIGN KEY|CHECK) constraint failed|database is locked|Error binding parameter|Incorrect number of bindings";
};

pub(super) fn is_mistake(text: &str) -> bool {
    MISTAKES.iter().any(|(_, words)| words.is_match(text))
}

/// The kind of exception that the message is of.
pub(super) fn kind(message: &str) -> Option<&str> {
    crate::text::expressions! {
        NAMED = r"^(KeyError|IndexError|AttributeError|ZeroDivisionError|NameError|AssertionError|ReferenceError)[:(]";
    }
    let mut all = MISTAKES.iter().chain(&*UNGUARDED);
    let known = all.find(|(_, words)| words.is_match(message));
    let named = || Some(NAMED.captures(message)?.get(1)?.as_str());
    known.map(|(kind, _)| *kind).or_else(named)
}
