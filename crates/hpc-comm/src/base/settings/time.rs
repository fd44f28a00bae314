//! Lengths of time, as job scripts write them.

use std::time::Duration;

use super::spelling::means_no_limit;

/// Zero stands for no limit, as it does in Slurm. `text` is trimmed and in lower case.
pub fn limit(text: &str) -> Option<Duration> {
    if means_no_limit(text) {
        return Some(Duration::ZERO);
    }
    one_number(text).or_else(|| humantime::parse_duration(&with_units(text)?).ok())
}

/// Any float, with one unit or in seconds. `humantime` refuses such as `.5h` and `1e3`.
fn one_number(text: &str) -> Option<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" => Duration::from_secs(1),
        unit => humantime::parse_duration(&format!("1{unit}")).ok()?,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit.as_secs_f64()).ok()
}

/// Gives the fields of Slurm's `m:s`, `h:m:s` and `d-h[:m[:s]]` their units. Other text stays.
fn with_units(text: &str) -> Option<String> {
    let fields = Vec::from_iter(text.split(['-', ':']));
    let units = match text.replace(|c| c != '-' && c != ':', "").as_str() {
        "" => return Some(text.to_owned()),
        ":" => "ms",
        "::" => "hms",
        "-" | "-:" | "-::" => "dhms",
        _ => return None,
    };
    let with_unit =
        |(field, unit): (&str, _)| Some(format!("{}{unit}", field.parse::<u32>().ok()?));
    fields.into_iter().zip(units.chars()).map(with_unit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_seconds(cases: &[(&str, f64)]) {
        for &(text, seconds) in cases {
            assert_eq!(limit(text), Some(Duration::from_secs_f64(seconds)), "{text}");
        }
    }

    #[test]
    fn a_number_takes_a_unit_or_counts_seconds() {
        assert_seconds(&[("30", 30.0), ("1.5 s", 1.5), ("500ms", 0.5), ("2min", 120.0)]);
        assert_seconds(&[(".5h", 1800.0), ("1e3", 1000.0), ("25e-2", 0.25), ("+2 hours", 7200.0)]);
        assert_seconds(&[("20m", 1200.0), ("20 mins", 1200.0), ("3 days", 259_200.0)]);
    }

    #[test]
    fn units_add_up() {
        assert_seconds(&[("1h30m", 5400.0), ("1h 30min 5s", 5405.0), ("1d12h", 129_600.0)]);
    }

    #[test]
    fn slurm_s_forms_mean_what_they_mean_to_sbatch() {
        assert_seconds(&[("20:00", 1200.0), ("90:30", 5430.0), ("00:20:00", 1200.0)]);
        assert_seconds(&[("48:00:00", 172_800.0), ("1-12", 129_600.0), ("0-0:5", 300.0)]);
        assert_seconds(&[("1-12:00:00", 129_600.0), ("2-01:02:03", 176_523.0)]);
    }

    #[test]
    fn no_limit_has_many_names() {
        for text in ["off", "no", "0", "0s", "00:00:00", "none", "unlimited", "infinite", "-1"] {
            assert_eq!(limit(text), Some(Duration::ZERO), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        let numbers = ["soon", "on", "-3", "-1s", "nan", "1e400", "s", "1h30", "3 fortnights"];
        let clocks = [":", "20:", ":20", "1:2:3:4", "1:2-3", "1-2-3", "1-", "1h:30", "1-2:3:4:5"];
        for text in numbers.into_iter().chain(clocks) {
            assert_eq!(limit(text), None, "{text}");
        }
    }
}
