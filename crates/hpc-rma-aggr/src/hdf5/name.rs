//! The names of groups and datasets.

/// The one spelling of `name`: no `/` at its ends or twice in a row, and no part that is `.`. The
/// root group's is empty.
pub(super) fn normal(name: &str) -> String {
    Vec::from_iter(name.split('/').filter(|part| !matches!(*part, "" | "."))).join("/")
}

/// The group that holds the object with this normal name, and the object's name in it. `None` for
/// the root group.
pub(super) fn split(name: &str) -> Option<(&str, &str)> {
    (!name.is_empty()).then(|| name.rsplit_once('/').unwrap_or(("", name)))
}
