//! No files of a crate import each other in a circle, and `hpc-comm` keeps to its layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;

/// The modules of `hpc-comm`, from the bottom up. Each may import from earlier rows only.
const LAYERS: &[&[&str]] = &[
    &["base"],
    &["shm", "transport", "kernels", "record"],
    &["state"],
    &["net"],
    &["progress"],
    &["link"],
    &["p2p"],
    &["comm"],
    &["collective"],
    &["window", "profile"],
    &["lifecycle"],
    &["backend"],
    &["run"],
    &["testing", "internal"],
];

/// A path from the crate's root, such as that of a module or of an item.
type Names = Vec<String>;
/// For each file's module, the modules whose items it uses.
type Imports = BTreeMap<Names, BTreeSet<Names>>;

/// The paths in one file, outside its tests.
#[derive(Default)]
struct Paths {
    used: Vec<Names>,
    /// What `pub use` passes on, by name. That is an import only if the file uses it too.
    exported: BTreeMap<String, Names>,
}

fn flatten(tree: &syn::UseTree, mut prefix: Names, found: &mut Vec<(String, Names)>) {
    let (name, alias) = match tree {
        syn::UseTree::Path(path) => {
            prefix.push(path.ident.to_string());
            return flatten(&path.tree, prefix, found);
        }
        syn::UseTree::Group(group) => {
            return group.items.iter().for_each(|tree| flatten(tree, prefix.clone(), found));
        }
        syn::UseTree::Glob(_) => return found.push(("*".to_owned(), prefix)),
        syn::UseTree::Name(name) => (&name.ident, &name.ident),
        syn::UseTree::Rename(rename) => (&rename.ident, &rename.rename),
    };
    prefix.push(name.to_string());
    found.push((alias.to_string(), prefix));
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mut found = Vec::new();
        flatten(&item.tree, Vec::new(), &mut found);
        match item.vis {
            syn::Visibility::Inherited => self.used.extend(found.into_iter().map(|(_, path)| path)),
            _ => self.exported.extend(found),
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            syn::visit::visit_item_mod(self, item);
        }
    }

    /// `pub(super)` and its kin import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

/// The module that defines what `path` names in `module`. `None` for what other crates define.
fn definer(files: &BTreeMap<Names, Paths>, module: &[String], path: &[String]) -> Option<Names> {
    let mut at = module.to_vec();
    for (index, name) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(name)].concat();
        match name.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ if files.contains_key(&child) => at = child,
            _ => match files[&at].exported.get(name).filter(|target| target[0] != *name) {
                Some(target) => return definer(files, &at, &[target, &path[index + 1..]].concat()),
                None => return (index > 0).then_some(at),
            },
        }
    }
    Some(at)
}

fn imports(sources: impl IntoIterator<Item = (Names, String)>) -> Imports {
    let parse = |(module, text): (Names, String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(&text).unwrap());
        (module, paths)
    };
    let files = BTreeMap::from_iter(sources.into_iter().map(parse));
    let of_file = |(module, paths): (&Names, &Paths)| {
        let definers = paths.used.iter().filter_map(|path| definer(&files, module, path));
        (module.clone(), definers.filter(|other| other != module).collect())
    };
    files.iter().map(of_file).collect()
}

fn sources(folder: &Path, module: &[String]) -> Vec<(Names, String)> {
    let of_entry = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_string_lossy().into_owned();
        let inner = [module, std::slice::from_ref(&stem)].concat();
        let read = |module| vec![(module, std::fs::read_to_string(&path).unwrap())];
        match stem.as_str() {
            "bin" | "tests" => Vec::new(),
            _ if path.is_dir() => sources(&path, &inner),
            _ if path.extension().is_none_or(|extension| extension != "rs") => Vec::new(),
            "lib" | "main" | "mod" => read(module.to_vec()),
            _ => read(inner),
        }
    };
    std::fs::read_dir(folder).unwrap().flat_map(of_entry).collect()
}

fn imports_of_crate(folder: &Path) -> Imports {
    imports(sources(&folder.join("src"), &[]))
}

fn circles(imports: &Imports) -> Vec<Vec<String>> {
    let modules = Vec::from_iter(imports.keys());
    let groups = pathfinding::prelude::strongly_connected_components(&modules, |m| &imports[*m]);
    let names = |group: Vec<&Names>| group.iter().map(|module| module.join("::")).collect();
    groups.into_iter().filter(|group| group.len() > 1).map(names).collect()
}

fn imports_against_the_layers(imports: &Imports) -> Vec<String> {
    let layer = |module: &Names| {
        let row = LAYERS.iter().position(|row| row.contains(&module[0].as_str()));
        row.unwrap_or_else(|| panic!("the module {} has no layer", module[0]))
    };
    let pairs = imports.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    pairs
        .filter(|(from, to)| !from.is_empty() && from[0] != to[0] && layer(from) <= layer(to))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

#[test]
fn no_files_import_each_other() {
    let folders = std::fs::read_dir(test_launch::workspace().join("crates")).unwrap();
    let found = folders.map(|folder| folder.unwrap().path()).map(|folder| {
        (folder.file_name().unwrap().to_owned(), circles(&imports_of_crate(&folder)))
    });
    let found = Vec::from_iter(found.filter(|(_, circles)| !circles.is_empty()));
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn the_core_imports_from_lower_layers_only() {
    let imports = imports_of_crate(&test_launch::workspace().join("crates/hpc-comm"));
    assert_eq!(imports_against_the_layers(&imports), [""; 0]);
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let file = |module: &str, text: &str| {
        (module.split_terminator("::").map(str::to_owned).collect(), text.to_owned())
    };
    let imports = imports([
        file("", "pub use comm::Comm;"),
        file("comm", "use crate::net::{Channel, self}; pub struct Comm;"),
        file("net", "pub(crate) use self::channel::Channel;"),
        file("net::channel", "pub struct Channel(crate::Comm);"),
    ]);
    let mut circle = circles(&imports).concat();
    circle.sort();
    assert_eq!(circle, ["comm", "net::channel"]);
    assert_eq!(imports_against_the_layers(&imports), ["net::channel imports comm"]);
}
