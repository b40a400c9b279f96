//! What Linux says of the host's memory, and of the limits on this process. What cannot be read is
//! taken to be no limit.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, iter};

/// A thread maps a stack and a signal stack, each with a guard, and the program needs some too.
const MAPPINGS_PER_THREAD: usize = 5;
/// Version 1 of cgroups writes "no limit" as a number above this.
const UNLIMITED: usize = 1 << 62;

/// The names of a cgroup's files and figures for memory.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// In `memory.stat`: the caches of files, which the kernel drops before it kills.
    cached: &'static [&'static str],
    swap_limit: &'static str,
    swap_usage: &'static str,
    /// Whether the last two count memory and swap together.
    swap_has_memory: bool,
}

const VERSIONS: [Names; 2] = [
    Names {
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cached: &["total_active_file ", "total_inactive_file "],
        swap_limit: "memory.memsw.limit_in_bytes",
        swap_usage: "memory.memsw.usage_in_bytes",
        swap_has_memory: true,
    },
    Names {
        limit: "memory.max",
        usage: "memory.current",
        cached: &["active_file ", "inactive_file ", "slab_reclaimable "],
        swap_limit: "memory.swap.max",
        swap_usage: "memory.swap.current",
        swap_has_memory: false,
    },
];

/// The cgroups of this process that have a limit on memory.
static LIMITED: LazyLock<Vec<(PathBuf, &Names)>> = LazyLock::new(|| {
    let with_names = |folder: PathBuf| {
        let has_limit =
            |it: &&Names| number(folder.join(it.limit)).is_some_and(|it| it < UNLIMITED);
        VERSIONS.iter().find(has_limit).map(|names| (folder, names))
    };
    own_cgroups("memory").into_iter().filter_map(with_names).collect()
});

/// One limit on memory, and how far off it is, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Room {
    pub total: usize,
    pub spare: usize,
    /// What may go to swap beyond that.
    pub swap: usize,
    /// Whether it is a cgroup's, or else the whole host's.
    pub is_cgroup: bool,
}

/// The limits that hold for a process that has taken `own` bytes.
pub(super) fn rooms(own: usize) -> impl Iterator<Item = Room> {
    let text = read_to_string("/proc/meminfo").unwrap_or_default();
    let [total, spare, swap] =
        ["MemTotal:", "MemAvailable:", "SwapFree:"].map(|name| Some(field(&text, name)? << 10));
    let swap = swap.unwrap_or(0);
    let host = total.zip(spare).map(|(total, spare)| Room { total, spare, swap, is_cgroup: false });
    let groups = LIMITED.iter().filter_map(move |it| room_in(&it.0, it.1, own, swap));
    host.into_iter().chain(groups)
}

fn room_in(folder: &Path, names: &Names, own: usize, free_swap: usize) -> Option<Room> {
    let read = |name| number(folder.join(name));
    let (total, usage) = (read(names.limit)?, read(names.usage).unwrap_or(0));
    let figures = read_to_string(folder.join("memory.stat")).unwrap_or_default();
    let cached: usize = names.cached.iter().filter_map(|name| field(&figures, name)).sum();
    let swap = read(names.swap_limit).map_or(free_swap, |limit| {
        let left = limit.saturating_sub(read(names.swap_usage).unwrap_or(0));
        let in_memory = if names.swap_has_memory { total.saturating_sub(usage) } else { 0 };
        left.saturating_sub(in_memory).min(free_swap)
    });
    // Some sandboxes show a limit and no usage.
    let spare = total.saturating_sub(usage.saturating_sub(cached).max(own));
    Some(Room { total, spare, swap, is_cgroup: true })
}

/// The bytes that this process has to itself, with its page tables. Its resident size would count
/// a page of a program's code once for each rank.
pub(super) fn own_memory() -> usize {
    let text = read_to_string("/proc/self/status").unwrap_or_default();
    ["RssAnon:", "VmPTE:"].iter().filter_map(|name| field(&text, name)).sum::<usize>() << 10
}

/// What is left of the addresses that `ulimit -v` allows.
pub(super) fn spare_addresses() -> Option<usize> {
    let limit = field(&read_to_string("/proc/self/limits").ok()?, "Max address space")?;
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    Some(limit.saturating_sub(field(&status, "VmSize:").unwrap_or(0) << 10))
}

/// The longest file that `ulimit -f` allows. Writing past it would kill the process.
#[cfg(feature = "cli")]
pub(crate) fn most_file_bytes() -> Option<usize> {
    field(&read_to_string("/proc/self/limits").ok()?, "Max file size")
}

/// How many more bytes this process can have without swapping, if the host says.
pub fn spare_memory() -> Option<usize> {
    rooms(own_memory()).map(|room| room.spare).chain(spare_addresses()).min()
}

/// About how many ranks can have a thread each, if the host says.
pub(crate) fn most_threads() -> Option<usize> {
    let mappings = number("/proc/sys/vm/max_map_count").map(|count| count / MAPPINGS_PER_THREAD);
    let tasks = ["/proc/sys/kernel/threads-max", "/proc/sys/kernel/pid_max"].map(number);
    let in_groups = own_cgroups("pids").into_iter().filter_map(|folder| {
        Some(number(folder.join("pids.max"))?.saturating_sub(number(folder.join("pids.current"))?))
    });
    let of_user =
        read_to_string("/proc/self/limits").ok().and_then(|it| field(&it, "Max processes"));
    // Other processes need some too.
    let tasks = tasks.into_iter().flatten().chain(of_user).map(|tasks| tasks / 2);
    tasks.chain(mappings).chain(in_groups).min()
}

fn own_cgroups(controller: &str) -> Vec<PathBuf> {
    // The variable lets tests make limits up.
    let root = env::var_os("MIDPLANE_CGROUP_ROOT").unwrap_or("/sys/fs/cgroup".into());
    cgroups(root.as_ref(), &read_to_string("/proc/self/cgroup").unwrap_or_default(), controller)
}

/// The folders of the cgroups that a `membership` names for a controller, and of those above them:
/// see cgroups(7). In a container, only the uppermost may exist.
fn cgroups(root: &Path, membership: &str, controller: &str) -> Vec<PathBuf> {
    let group = |is_wanted: &dyn Fn(&str) -> bool| {
        let mut lines = membership.lines().filter_map(|it| it.split_once(':')?.1.split_once(":/"));
        Path::new(lines.find(|line| is_wanted(line.0)).map_or("", |line| line.1)).ancestors()
    };
    let old = group(&|controllers| controllers.split(',').any(|it| it == controller));
    let old = iter::repeat(root.join(controller)).zip(old);
    let new = iter::repeat(root.to_owned()).zip(group(&str::is_empty));
    old.chain(new).map(|(root, group)| root.join(group)).collect()
}

/// The first number on the line that starts with `name`.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn number(path: impl AsRef<Path>) -> Option<usize> {
    read_to_string(path).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_under_its_own_cgroup_and_all_above_it_in_both_versions() {
        let membership = "5:pids:/other\n4:cpu,memory:/slurm/job:1\n0::/user.slice\n";
        let expected =
            ["/c/memory/slurm/job:1", "/c/memory/slurm", "/c/memory", "/c/user.slice", "/c"];
        assert_eq!(cgroups("/c".as_ref(), membership, "memory"), expected.map(PathBuf::from));
    }

    #[test]
    fn cached_files_and_swap_count_as_room() {
        let [old, new] = &VERSIONS;
        for (names, stat, [swap_limit, swap_usage]) in [
            (old, "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 100\n", [1050, 920]),
            (new, "anon 600\ninactive_file 200\nactive_file 100\n", [50, 20]),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let write = |name, text: &dyn ToString| {
                std::fs::write(folder.path().join(name), text.to_string()).unwrap();
            };
            write(names.limit, &1000);
            write(names.usage, &900);
            write("memory.stat", &stat);
            let room = |own, swap| room_in(folder.path(), names, own, swap).unwrap();
            assert_eq!(room(10, 70), Room { total: 1000, spare: 400, swap: 70, is_cgroup: true });
            write(names.swap_limit, &swap_limit);
            write(names.swap_usage, &swap_usage);
            assert_eq!((room(10, 70).swap, room(10, 0).swap, room(800, 0).spare), (30, 0, 200));
        }
    }
}
