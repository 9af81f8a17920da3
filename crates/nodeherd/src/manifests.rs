//! Reading the files that `-f` names, and pointing at the line of whatever is wrong in them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use nodeherd_core::input::Input;
use nodeherd_core::model::problem::{Kind, Located, Problem};
use nodeherd_core::model::text::{count, digest, some_of};
use nodeherd_drivers::kubernetes::kubeconfig;
use nodeherd_wire::decode::MAX_PROBLEMS;
use nodeherd_wire::file::{self, MAX_BYTES};
use nodeherd_wire::tree::Tree;
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};

use crate::client::Refusal;
use crate::credentials;
use crate::kubeconfig::Kubeconfig;

const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];
/// Where objects name the file of a credential.
const CREDENTIAL_PATHS: [(&str, &str); 4] = [
    ("/spec", "kubeconfig"),
    ("/spec/driver/openstack", "cloudsFile"),
    ("/spec/driver/capi", "kubeconfig"),
    ("/spec/bootstrap", "tokenFile"),
];

/// The flags that say which cluster a set of objects is for, and how it treats the stored ones.
#[derive(Args, Clone)]
pub struct Scope {
    #[command(flatten)]
    pub kubeconfig: Kubeconfig,

    /// The registered cluster of objects that name none
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// In the clusters named, delete the groups and rules that files once declared and these lack, with their keys and machines
    #[arg(long)]
    prune: bool,
}

impl Scope {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_given() || self.cluster.is_some() || self.prune
    }

    pub fn names_kubeconfig(&self) -> bool {
        self.kubeconfig.is_given()
    }

    pub fn prunes(&self) -> bool {
        self.prune
    }
}

/// Objects, each with the file that it came from.
#[derive(Default)]
pub struct Manifests {
    objects: Vec<(Arc<Path>, Tree)>,
    errors: Vec<(PathBuf, usize, String)>,
    texts: BTreeMap<PathBuf, Vec<u8>>,
    bytes: usize,
    /// The file of each document that was found in a directory, and is another tool's.
    passed_over: Vec<Arc<Path>>,
}

impl Manifests {
    /// Reads files, directories and `-`. What is wrong with them comes out of [`Self::request`].
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut manifests = Self::default();
        let mut seen = BTreeSet::new();
        for path in paths {
            manifests.add(path, false, &mut seen);
        }
        manifests
    }

    /// The same for a command, which says what was passed over.
    pub fn read_and_tell(paths: &[PathBuf]) -> Self {
        let manifests = Self::read(paths);
        let files: BTreeSet<_> =
            manifests.passed_over.iter().map(|file| file.display().to_string()).collect();
        if !files.is_empty() {
            let objects = count(manifests.passed_over.len(), "object");
            crate::output::note(format_args!(
                "Passed over {objects} of other tools, in {}.",
                some_of(&Vec::from_iter(files), 3)
            ));
        }
        manifests
    }

    fn add(&mut self, path: &Path, is_in_directory: bool, seen: &mut BTreeSet<PathBuf>) {
        // A link back up, or a file named twice, is read once.
        if self.bytes > MAX_BYTES || !seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return;
        }
        let outcome =
            if path.is_dir() { self.add_directory(path, seen) } else { self.add_file(path, is_in_directory) };
        if let Err(error) = outcome {
            self.errors.push((path.into(), 0, format!("cannot be read: {error}")));
        }
    }

    /// Hidden entries are skipped: `.git`, editors' files, and the inside of a mounted ConfigMap.
    fn add_directory(&mut self, path: &Path, seen: &mut BTreeSet<PathBuf>) -> std::io::Result<()> {
        let entries = std::fs::read_dir(path)?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<BTreeSet<_>>>()?;
        for entry in entries {
            let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_manifest = entry
                .extension()
                .is_some_and(|found| ENDINGS.iter().any(|ending| found.eq_ignore_ascii_case(ending)));
            if !is_hidden && (is_manifest || entry.is_dir()) {
                self.add(&entry, true, seen);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, is_in_directory: bool) -> std::io::Result<()> {
        let is_stdin = path == Path::new("-");
        let reader: Box<dyn Read> =
            if is_stdin { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        self.bytes += reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if self.bytes > MAX_BYTES {
            return Err(std::io::Error::other(format!(
                "the input is larger than the limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        let name = if is_stdin { Path::new("<stdin>") } else { path };
        let (mut objects, faults) = file::parse(&bytes);
        let file: Arc<Path> = name.into();
        if is_in_directory {
            self.passed_over
                .extend(std::iter::repeat_n(file.clone(), file::pass_over_other_tools(&mut objects)));
        }
        self.objects.extend(objects.into_iter().map(|object| (file.clone(), object)));
        self.errors.extend(faults.into_iter().map(|fault| (name.into(), fault.line, fault.message)));
        self.texts.insert(name.into(), bytes);
        Ok(())
    }

    /// The request for these objects, or every error that can be found without a cluster.
    pub fn request(&self, scope: &Scope, portable: bool) -> Result<ApplyRequest> {
        self.request_despite(scope, portable, false, |_, _| false)
    }

    /// The same for a server's own files, in which an invalid group or rule stops only itself.
    /// With `crds`, the cluster's API has more objects.
    pub fn request_to_serve(&self, scope: &Scope, crds: bool) -> Result<ApplyRequest> {
        self.request_despite(scope, false, crds, Input::is_of_one_member)
    }

    fn request_despite(
        &self,
        scope: &Scope,
        portable: bool,
        crds: bool,
        is_borne: fn(&Input, &Located) -> bool,
    ) -> Result<ApplyRequest> {
        let mut request =
            ApplyRequest { cluster: scope.cluster.clone(), prune: scope.prune, ..ApplyRequest::default() };
        let trees = self.objects.iter().map(|(_, tree)| tree);
        let (input, mut problems) = file::input(trees, |index, cluster| {
            let Some(path) = &cluster.kubeconfig else { return Ok(None) };
            let path = self
                .objects
                .get(index)
                .and_then(|(file, _)| file.parent())
                .unwrap_or(Path::new(""))
                .join(path);
            let loaded = kubeconfig::load(&[path], cluster.context.as_deref(), portable)
                .map_err(|error| error.to_string())?;
            request.kubeconfigs.insert(cluster.name.to_string(), loaded.expose().into());
            Ok(Some(loaded))
        });
        for (index, credential) in &input.credentials {
            let directory =
                self.objects.get(*index).and_then(|(file, _)| file.parent()).unwrap_or(Path::new(""));
            match credentials::read(&credential.origin, directory, portable) {
                Ok(read) => {
                    let key = format!("{index}/{}", credential.name);
                    request.credentials.extend(read.map(|secret| (key, secret.expose().into())));
                }
                Err(error) => {
                    let field = if credential.name.starts_with("join/") { "bootstrap" } else { "driver" };
                    problems.push((
                        Some(*index),
                        Problem::new(Kind::Malformed, format!("{error:#}")).at(&[field]),
                    ));
                }
            }
        }
        if self.objects.is_empty() && self.errors.is_empty() && !crds {
            problems.push((None, nodeherd_core::input::no_objects(scope.prune)));
        }
        if !self.errors.is_empty()
            || problems.iter().any(|located| located.1.is_error() && !is_borne(&input, located))
        {
            bail!("{}", self.report(&problems));
        }
        request.objects = self.objects.iter().map(|(_, tree)| tree.to_json()).collect();
        // A kubeconfig that merely lies about is not used where the files say which cluster they mean.
        let is_open = scope.cluster.is_none()
            && input.clusters.is_empty()
            && (crds || input.members.iter().any(|member| member.cluster.is_none()));
        if scope.kubeconfig.is_given() || is_open {
            request.kubeconfig = scope.kubeconfig.find(portable)?.map(|found| found.expose().into());
        }
        Ok(request)
    }

    /// The request for a server that has the credentials itself.
    pub fn request_without_credentials(&self, scope: &Scope) -> ApplyRequest {
        let mut objects: Vec<_> = self.objects.iter().map(|(_, tree)| tree.to_json()).collect();
        for object in &mut objects {
            for (parent, field) in CREDENTIAL_PATHS {
                object.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(field));
            }
        }
        ApplyRequest {
            objects,
            cluster: scope.cluster.clone(),
            prune: scope.prune,
            ..ApplyRequest::default()
        }
    }

    /// Checks all that can be checked with no other file, store or cluster, and returns the warnings.
    pub fn validate(&self) -> Result<Vec<String>> {
        let trees = self.objects.iter().map(|(_, tree)| tree);
        let (input, mut problems) = file::input(trees, |_, _| Ok(None));
        problems.extend(input.check_alone());
        if self.objects.is_empty() && self.errors.is_empty() {
            problems.push((None, nodeherd_core::input::no_objects(false)));
        }
        if !self.errors.is_empty() || problems.iter().any(|(_, problem)| problem.is_error()) {
            bail!("{}", self.report(&problems));
        }
        let used: BTreeSet<_> = self
            .objects
            .iter()
            .map(|(file, _)| file)
            .chain(&self.passed_over)
            .map(AsRef::as_ref)
            .collect::<BTreeSet<&Path>>();
        let idle = self.texts.keys().filter(|path| !used.contains(path.as_path()));
        let idle = idle.map(|path| (path.clone(), 0, "it holds no objects".to_owned()));
        let warnings = problems.iter().map(|(index, problem)| self.locate(*index, problem)).chain(idle);
        Ok(warnings.collect::<BTreeSet<_>>().iter().map(line_of_report).collect())
    }

    /// How many objects there are.
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Each file as it was read.
    pub fn texts(&self) -> &BTreeMap<PathBuf, Vec<u8>> {
        &self.texts
    }

    /// A hash of the objects, whatever their order, their files and their comments.
    pub fn digest(&self) -> String {
        digest_of(self.objects.iter())
    }

    /// The same for each file that has any.
    pub fn file_digests(&self) -> Vec<String> {
        self.objects.chunk_by(|one, next| one.0 == next.0).map(|file| digest_of(file.iter())).collect()
    }

    /// A hash of the files' texts, whatever their names.
    pub fn text_digest(&self) -> String {
        let each: BTreeSet<_> =
            self.texts.values().map(|text| digest(&String::from_utf8_lossy(text), 32)).collect();
        digest(&each.into_iter().collect::<String>(), 32)
    }

    /// A problem that the server found, with its file and line.
    pub fn describe(&self, problem: &ProblemBody) -> String {
        line_of_report(&self.locate(problem.object, &problem.to_problem()))
    }

    /// Has a refusal of these objects name the file and line of each problem.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<Refusal>().filter(|refusal| !refusal.problems.is_empty()) {
            Some(refusal) => {
                let problems: Vec<_> =
                    refusal.problems.iter().map(|problem| (problem.object, problem.to_problem())).collect();
                anyhow::anyhow!("{}", self.report(&problems))
            }
            None => error,
        }
    }

    fn locate(&self, index: Option<usize>, problem: &Problem) -> (PathBuf, usize, String) {
        let Some((path, tree)) = index.and_then(|index| self.objects.get(index)) else {
            return (PathBuf::new(), 0, Problem { path: Vec::new(), ..problem.clone() }.to_string());
        };
        let (line, message) = file::in_file_words(tree, problem);
        (path.to_path_buf(), line, message)
    }

    /// The errors among some problems, each with its file and line.
    pub fn errors(&self, problems: &[Located]) -> Vec<String> {
        let errors = problems.iter().filter(|(_, problem)| problem.kind != Kind::Warning);
        let located = errors.map(|(index, problem)| self.locate(*index, problem));
        located.chain(self.errors.clone()).collect::<BTreeSet<_>>().iter().map(line_of_report).collect()
    }

    /// The same, as the one message of a refusal.
    pub fn report(&self, problems: &[Located]) -> String {
        let lines = self.errors(problems);
        match &lines[..] {
            [only] => only.clone(),
            _ if lines.len() > MAX_PROBLEMS => {
                format!(
                    "many problems in the input; nothing was written\n  {}",
                    lines[..=MAX_PROBLEMS].join("\n  ")
                )
            }
            _ => format!(
                "{} in the input; nothing was written\n  {}",
                count(lines.len(), "problem"),
                lines.join("\n  ")
            ),
        }
    }
}

fn digest_of<'a>(objects: impl Iterator<Item = &'a (Arc<Path>, Tree)>) -> String {
    let texts: BTreeSet<_> = objects.map(|(_, tree)| tree.to_json().to_string()).collect();
    digest(&texts.into_iter().collect::<String>(), 32)
}

fn line_of_report((path, line, message): &(PathBuf, usize, String)) -> String {
    match (path.as_os_str().is_empty(), line) {
        (true, _) => message.clone(),
        (false, 0) => format!("{}: {message}", path.display()),
        (false, line) => format!("{}:{line}: {message}", path.display()),
    }
}
