//! Pages that are followed step by step, against a real API server that `~/.kube/config` names.

use std::process::Command;
use std::{env, fs};

use nodeherd_lab::{ControlPlane, tools};

use crate::common::{Nodeherd, Server, eventually};
use crate::page::{self, Page};
use crate::shell;

const NODES: [(&str, &[(&str, &str)]); 3] =
    [("gpu-1", &[("accelerator", "nvidia")]), ("gpu-2", &[("accelerator", "nvidia")]), ("web-1", &[])];

struct Reader {
    server: Option<Server>,
    user: Nodeherd,
    lab: ControlPlane,
}

impl Reader {
    fn new() -> Self {
        let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new());
        for (name, labels) in NODES {
            lab.api().add_node(name, labels).unwrap();
        }
        user.write(".kube/config", fs::read(lab.kubeconfig()).unwrap());
        Self { server: None, user, lab }
    }

    /// Runs a line, and returns all that it printed. `serve` gets a free port, and is left running.
    fn enter(&mut self, line: &str) -> String {
        if let [words] = &shell::calls(line, "nodeherd")[..]
            && words.get(1).is_some_and(|word| word == "serve")
        {
            let flags: Vec<_> = words[2..].iter().map(|word| word.trim_start_matches("~/")).collect();
            return self.server.insert(self.user.serve(&flags)).process.log();
        }
        let programs = [env!("CARGO_BIN_EXE_nodeherd").into(), tools::program("kubectl").unwrap()];
        let path = env::var_os("PATH").unwrap();
        let dirs = programs.iter().map(|program| program.parent().unwrap().to_owned());
        let (mut sh, own) = (Command::new("sh"), self.user.command(&[]));
        sh.env_clear().envs(own.get_envs().filter_map(|(key, value)| Some((key, value?))));
        sh.env("PATH", env::join_paths(dirs.chain(env::split_paths(&path))).unwrap());
        sh.current_dir(self.user.dir()).args(["-ec", &format!("exec 2>&1\n{line}")]);
        nodeherd_lab::output(&mut sh).unwrap()
    }

    fn follow(&mut self, page: &Page) {
        let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        for block in &page.blocks {
            if let Some(name) = block.mark.as_ref().and_then(|mark| mark.strip_prefix("file: ")) {
                self.user.write(name, &block.text);
            }
            for (line, shown) in block.commands().into_iter().filter(|_| is_run(block)) {
                let printed = self.enter(&line);
                // `...` stands for any text.
                let missing = shown.iter().flat_map(|line| line.split("...")).map(squeezed);
                let missing: Vec<_> = missing.filter(|part| !squeezed(&printed).contains(part)).collect();
                assert!(missing.is_empty(), "{}: `{line}` prints no {missing:?}:\n{printed}", block.place);
            }
        }
    }
}

fn is_run(block: &page::Block) -> bool {
    block.mark.as_deref() == Some("run")
}

#[test]
fn the_quick_start_labels_the_nodes_and_keeps_them_so() {
    let readme = Page::read("README.md".into());
    let mut blocks = readme.blocks.iter().skip_while(|block| block.language != "yaml");
    let (objects, steps) = (blocks.next().unwrap(), blocks.next().unwrap().commands());
    let mut reader = Reader::new();
    reader.user.write("groups.yaml", &objects.text);
    for (line, _) in steps.iter().filter(|(line, _)| line.starts_with("nodeherd ")) {
        reader.enter(line);
    }
    let api = reader.lab.api();
    assert_eq!(api.taints("gpu-1").unwrap(), ["dedicated=gpu:NoSchedule"]);
    assert_eq!(api.labels("web-1").unwrap().get("workload"), None);
    api.label("gpu-2", "workload", None).unwrap();
    eventually(|| api.labels("gpu-2").unwrap().remove("workload").unwrap_or_default(), "gpu");
}

#[test]
fn every_marked_walk_through_prints_what_it_shows() {
    let pages: Vec<_> = page::all().into_iter().filter(|page| page.blocks.iter().any(is_run)).collect();
    assert!(!pages.is_empty(), "no block is marked to be run");
    for page in pages {
        Reader::new().follow(&page);
    }
}
