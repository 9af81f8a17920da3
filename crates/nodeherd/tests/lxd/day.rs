//! One script of a tenant's day, against a real host and through nodeherd.

use nodeherd_lab::HostKind;

use crate::common::{Terminal, assert_says, eventually};
use crate::site::{Lxc, Site, words};

/// A line with two forms has `lxc`'s first.
const DAY: &str = "\
image list -c lfat
image alias list
profile list
profile get default limits.cpu
storage list -f csv
launch busybox web -q
config set web limits.cpu=1 user.owner=alice
config get web user.owner
config set web limits.memory=plenty
config device override web root size=1GiB
config device show web
config device remove web root
exec web -- touch /root/first
snapshot web first | snapshot create web first
exec web -- rm /root/first
config unset web user.owner
config show web
stop -f web
restore web first | snapshot restore web first
config show web/first | snapshot show web first
rename web/first web/good | snapshot rename web first good
copy web twin
copy web/good third
rename twin other
rename other web
start web
exec web -- ls /root
file pull other/etc/passwd -
exec web -- cp /etc/passwd /dev/console
console web --show-log
info other
delete web/good | snapshot delete web good
list -c nsS,user.owner
profile show default
delete -f web other third
list";

/// What differs between any two runs, and what docs/lxd.md lists: a cluster says where an instance is.
fn is_comparable(line: &str) -> bool {
    !["volatile.", "reated", "ast_used", "Last Used", "Location:", " UTC"]
        .iter()
        .any(|part| line.contains(part))
}

fn transcript(lxc: &Lxc, kind: HostKind) -> Vec<String> {
    let mut lines = Vec::new();
    for forms in DAY.lines() {
        let mut forms = forms.split(" | ");
        let line = if kind == HostKind::Lxd { forms.next() } else { forms.last() }.unwrap();
        if line == "config show web" {
            lxc.edit("config", "web", "description: \"\"", "description: edited");
        }
        let ran = lxc.raw().run(&words(line));
        let printed = match line {
            // A cluster has no column for a pool's source.
            "storage list -f csv" => {
                ran.stdout.lines().filter(|row| row.starts_with("default,dir,")).count().to_string()
            }
            // A cluster has one more for an instance's location.
            "list" => ran.stdout.lines().count().to_string(),
            _ => ran.stdout,
        };
        lines.push(format!("$ {line}: {:?}", ran.code));
        lines.extend(printed.lines().filter(|line| is_comparable(line)).map(String::from));
    }
    lines
}

fn compare(kind: HostKind, host: usize) {
    let site = Site::new();
    site.group("one", &[&format!("h{host}")]);
    site.lxc.ok("project create blue -c restricted=true -c restricted.cluster.groups=one -c restricted.snapshots=allow");
    let through = transcript(&site.remote_of(kind, "tenant --project blue"), kind);

    let direct = Lxc::new(site.lab, kind, &site.lab.dir().join(format!("h{host}")));
    direct.ok("project switch blue");
    assert_eq!(through.join("\n"), transcript(&direct, kind).join("\n"));
    let failed: Vec<_> =
        through.iter().filter(|line| line.starts_with('$') && !line.ends_with("Some(0)")).collect();
    assert_eq!(failed, ["$ config set web limits.memory=plenty: Some(1)", "$ rename other web: Some(1)"]);
}

#[test]
fn lxc_prints_the_same_as_against_lxd() {
    compare(HostKind::Lxd, 1);
}

#[test]
fn incus_prints_the_same_as_against_incus() {
    compare(HostKind::Incus, 2);
}

#[test]
fn a_tenant_watches_the_console_of_its_instance_and_reads_its_log() {
    let site = Site::new();
    let tenant = site.tenant();
    tenant.ok("launch busybox c1");
    let terminal = Terminal::start(tenant.raw(), &["console", "c1"]);
    let has_heard = || {
        tenant.raw().ok(&["exec", "c1", "--", "sh", "-c", "echo hello >/dev/console"]);
        terminal.shown().contains("hello")
    };
    eventually(has_heard, true);
    assert_says(&tenant.ok("console c1 --show-log"), &["hello"]);
}
