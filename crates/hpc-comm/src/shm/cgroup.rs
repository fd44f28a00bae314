//! The memory that this process's control groups still allow it, as under Slurm or in a container.

use std::fs;
use std::path::Path;

/// The files of one version of the interface.
struct Names {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The keys in `memory.stat` of the page cache, which the kernel frees before it kills.
    cache: [&'static str; 2],
}

const VERSION_1: Names = Names {
    mount: "memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: Names = Names {
    mount: "",
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

/// The least room in any group above this process. `None` if none has a limit.
///
/// Memory that `is_shared` is charged to all ranks that reserve a part, so a group that holds this
/// process alone does not count for it.
pub(super) fn room(is_shared: bool) -> Option<usize> {
    room_under(
        Path::new("/sys/fs/cgroup"),
        &fs::read_to_string("/proc/self/cgroup").ok()?,
        is_shared,
    )
}

/// Each line of `memberships` is `id:controllers:path`.
fn room_under(root: &Path, memberships: &str, is_shared: bool) -> Option<usize> {
    let room_of_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let names = match controllers {
            "" => VERSION_2,
            _ => controllers.split(',').any(|name| name == "memory").then_some(VERSION_1)?,
        };
        // Slurm limits the job and the step, which lie above the task's own group.
        let (mount, own) = (root.join(names.mount), Path::new(path.trim_start_matches('/')));
        let processes = fs::read_to_string(mount.join(own).join("cgroup.procs"));
        let is_alone = processes.is_ok_and(|list| list.lines().count() == 1);
        let groups = own.ancestors().skip(usize::from(is_shared && is_alone));
        groups.filter_map(|group| room_in(&mount.join(group), &names)).min()
    };
    memberships.lines().filter_map(room_of_line).min()
}

fn room_in(group: &Path, names: &Names) -> Option<usize> {
    let text = |name| fs::read_to_string(group.join(name)).ok();
    let number = |name| text(name)?.trim().parse::<usize>().ok();
    let (limit, usage, statistics) =
        (number(names.limit)?, number(names.usage)?, text("memory.stat")?);
    let entries = statistics.lines().filter_map(|line| line.split_once(' '));
    let cached = entries.filter(|(key, _)| names.cache.contains(key));
    let cache: usize = cached.filter_map(|(_, bytes)| bytes.parse::<usize>().ok()).sum();
    Some(limit.saturating_sub(usage.saturating_sub(cache)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_the_process_counts_and_its_page_cache_does_not() {
        for (names, line, unlimited) in
            [(VERSION_2, "0::", "max"), (VERSION_1, "4:cpu,memory:", "9223372036854771712")]
        {
            let root = tempfile::tempdir().unwrap();
            let groups =
                [("job", "1000", 700), ("job/step", "2000", 600), ("job/step/task", unlimited, 9)];
            for (group, limit, usage) in groups {
                let group = root.path().join(names.mount).join(group);
                let [active, inactive] = names.cache;
                fs::create_dir_all(&group).unwrap();
                fs::write(group.join(names.limit), format!("{limit}\n")).unwrap();
                fs::write(group.join(names.usage), format!("{usage}\n")).unwrap();
                fs::write(
                    group.join("memory.stat"),
                    format!("shmem 7\n{active} 30\n{inactive} 20\n"),
                )
                .unwrap();
            }
            let room = |path| room_under(root.path(), &format!("2:pids:/\n{line}{path}\n"), true);
            assert_eq!([room("/job/step/task"), room("/other")], [Some(350), None]);
            let processes = root.path().join(names.mount).join("job/cgroup.procs");
            for (list, expected) in [("7\n8\n", Some(350)), ("7\n", None)] {
                fs::write(&processes, list).unwrap();
                assert_eq!(room("/job"), expected);
            }
        }
    }
}
