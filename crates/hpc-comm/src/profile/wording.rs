//! Numbers and names as a profile shows them.

use super::figures::Profile;

/// With three digits and a unit.
pub(super) fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")];
    let Some((unit, name)) = units.into_iter().find(|(unit, _)| seconds >= 0.9995 * unit) else {
        return "0".to_owned();
    };
    let value = seconds / unit;
    format!("{value:.*} {name}", usize::from(value < 9.995) + usize::from(value < 99.95))
}

pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.0} %", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Control characters are spelt out, so that a name cannot break a line or steer a terminal.
pub(super) fn printable(name: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    name.chars().map(spell).collect()
}

/// The names of a region and of those around it, with slashes between them.
pub(super) fn path(profile: &Profile, region: usize) -> String {
    let names =
        profile.chain(region).into_iter().map(|index| printable(&profile.regions[index].name));
    Vec::from_iter(names).join("/")
}

pub(super) fn title(profile: &Profile) -> String {
    let nodes = profile.nodes.iter().max().map_or(0, |last| last + 1);
    format!(
        "{} of {} on {}",
        if profile.is_predicted { "Predicted profile" } else { "Profile" },
        counted(profile.nodes.len() as u64, "rank"),
        counted(nodes as u64, "node")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_has_three_digits() {
        let times = [0.0, 4.2e-8, 0.000_999_7, 0.012_34, 9.996, 86_400.0].map(super::time);
        assert_eq!(times, ["0", "42.0 ns", "1.00 ms", "12.3 ms", "10.0 s", "86400 s"]);
    }
}
