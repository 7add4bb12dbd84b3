//! Arguments, and the checks on them that a portable schema cannot express.

use serde_json::Value;

const MAX_NAME_CHARS: usize = 128;

/// Arguments that have passed their tool's schema.
pub struct Arguments(pub Value);

impl Arguments {
    pub fn text(&self, key: &str) -> Option<String> {
        self.0[key].as_str().map(str::to_owned)
    }

    /// A required text with something in it.
    pub fn content(&self, key: &str) -> Result<String, String> {
        self.text(key)
            .filter(|text| !text.trim().is_empty())
            .ok_or_else(|| format!("{key} must not be blank"))
    }

    pub fn name(&self, key: &str) -> Result<String, String> {
        check_name(key, self.text(key).unwrap_or_default())
    }

    pub fn optional_name(&self, key: &str) -> Result<Option<String>, String> {
        self.text(key).map(|name| check_name(key, name)).transpose()
    }

    /// JSON Schema counts `5.0` as an integer, so this goes through a float.
    pub fn count(&self, key: &str, default: u32) -> u32 {
        self.0[key].as_f64().map_or(default, |count| count as u32)
    }

    pub fn date(&self, key: &str) -> Result<Option<String>, String> {
        match self.text(key) {
            Some(date) if !is_date(&date) => {
                Err(format!("{key} must be a date such as 2026-01-31"))
            }
            date => Ok(date),
        }
    }
}

pub fn check_name(key: &str, name: String) -> Result<String, String> {
    let ends = name.starts_with(char::is_alphanumeric) && name.ends_with(char::is_alphanumeric);
    let inside = name
        .chars()
        .all(|character| character.is_alphanumeric() || "_.'- ".contains(character));
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        Err(format!("{key} must have 1 to {MAX_NAME_CHARS} characters"))
    } else if !ends || !inside || name.contains("..") {
        Err(format!(
            "{key} contains invalid characters: use a letter or digit at each end, and those, spaces or _.'- between"
        ))
    } else {
        Ok(name)
    }
}

fn is_date(text: &str) -> bool {
    // The parser starts at 1970. The calendar repeats every 400 years, so a year from 2000 stands in.
    let Some((year, rest)) = text.split_at_checked(4) else {
        return false;
    };
    let year = year
        .parse::<u32>()
        .ok()
        .filter(|_| !year.starts_with('+') && rest.len() == 6);
    year.is_some_and(|year| {
        humantime::parse_rfc3339(&format!("{}{rest}T00:00:00Z", 2000 + year % 400)).is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for good in ["a", "smoke-healthcheck", "O'Neil 2", "été.v2"] {
            assert!(check_name("wing", good.into()).is_ok(), "{good}");
        }
        for bad in [
            "",
            "__healthcheck__",
            "a/b",
            "a..b",
            "a\nb",
            &"a".repeat(129),
        ] {
            assert!(check_name("wing", bad.into()).is_err(), "{bad}");
        }
    }

    #[test]
    fn dates() {
        for good in ["2026-01-31", "1815-12-10", "2000-02-29"] {
            assert!(is_date(good), "{good}");
        }
        for bad in [
            "",
            "2026-1-31",
            "1900-02-29",
            "2026-13-01",
            "2026-01-31T00:00:00Z",
            "éé26-01-31",
        ] {
            assert!(!is_date(bad), "{bad}");
        }
    }
}
