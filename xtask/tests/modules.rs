//! The modules of each crate import each other in one direction, and export by name.
//!
//! A cycle is a ring of sibling modules, each of which names an item that is defined in the next or
//! in a file below it. A re-export is followed to the definition. A module and its own children may
//! name each other, since they are one unit to everyone else. Code under `cfg(test)` is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a Rust path.
type Segments = Vec<String>;
/// For each module, the siblings that it imports, with one import as evidence.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

#[derive(Default)]
struct Module {
    /// What each `use` at the top of the file calls its item, and the item's path.
    imports: BTreeMap<String, Segments>,
    /// Every path in the file that may lead to another module.
    paths: Vec<Segments>,
    exports_by_glob: bool,
}

impl Module {
    fn parse(source: &str) -> Result<Self> {
        let mut module = Self::default();
        for item in syn::parse_file(source)?.items {
            let tokens = item.to_token_stream();
            match item {
                _ if tokens.to_string().starts_with("# [cfg (test)]") => {}
                Item::Use(item) => {
                    let is_export = !matches!(item.vis, Visibility::Inherited);
                    module.add_use(Vec::new(), &item.tree, is_export);
                }
                _ => module.add_inline_paths(tokens),
            }
        }
        Ok(module)
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_export: bool) {
        let (ident, rename) = match tree {
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_export);
            }
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_export));
                return;
            }
            UseTree::Glob(_) => {
                self.exports_by_glob |= is_export;
                return self.paths.push(path);
            }
        };
        if ident != "self" {
            path.push(ident.to_string());
        }
        self.imports.extend(rename.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.paths.push(path);
    }

    /// Tokens are read in place of a syntax tree, so that the arguments of macros count too.
    fn add_inline_paths(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.add_inline_path(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(ident) => path.push(ident.to_string()),
                TokenTree::Group(group) => self.add_inline_paths(group.stream()),
                _ => {}
            }
        }
        self.add_inline_path(path);
    }

    fn add_inline_path(&mut self, path: Segments) {
        if path.len() > 1 {
            self.paths.push(path);
        }
    }
}

/// A crate's modules, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(source_folder: &Path) -> Result<Self> {
        let mut this = Self::default();
        this.add_folder(source_folder, &[])?;
        Ok(this)
    }

    fn add_folder(&mut self, folder: &Path, parent: &[String]) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let file = entry?.path();
            let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let path = match stem.as_str() {
                "tests" | "bin" => continue,
                "main" if folder.join("lib.rs").exists() => continue,
                "lib" | "main" | "mod" => parent.to_vec(),
                _ => [parent, &[stem]].concat(),
            };
            if file.is_dir() {
                self.add_folder(&file, &path)?;
            } else if file.extension().is_some_and(|extension| extension == "rs") {
                let module = Module::parse(&fs::read_to_string(&file)?);
                self.0.insert(path, module.with_context(|| file.display().to_string())?);
            }
        }
        Ok(())
    }

    /// The module that defines what `path` names in `from`. For another crate's item, it is `None`.
    fn definition(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut at = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            // In `use log::log`, the first segment is a crate and not the import itself.
            let import = self.0.get(&at)?.imports.get(segment).filter(|to| to[0] != *segment);
            match (segment.as_str(), import) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(to)) => return self.definition(&at, &[to, &path[index + 1..]].concat()),
                _ => return (index > 0).then_some(at),
            }
        }
        Some(at)
    }

    fn sibling_imports(&self) -> Graph {
        let mut graph = Graph::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                let Some(to) = self.definition(from, path) else { continue };
                if let Some(fork) = from.iter().zip(&to).position(|(from, to)| from != to) {
                    let evidence = format!("{} uses {}", from.join("::"), path.join("::"));
                    let edges = graph.entry(from[..=fork].to_vec()).or_default();
                    edges.entry(to[..=fork].to_vec()).or_insert(evidence);
                }
            }
        }
        graph
    }

    /// The imports that are part of a cycle.
    fn cycles(&self) -> Vec<String> {
        let graph = self.sibling_imports();
        let mut found = Vec::new();
        for (from, edges) in &graph {
            let returning = edges.iter().filter(|(to, _)| reaches(&graph, to, from));
            found.extend(returning.map(|(_, evidence)| evidence.clone()));
        }
        found
    }
}

fn reaches(graph: &Graph, start: &Segments, goal: &Segments) -> bool {
    let mut seen = BTreeSet::from([start]);
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        let next = graph.get(module).into_iter().flat_map(BTreeMap::keys);
        pending.extend(next.filter(|next| seen.insert(next)));
    }
    seen.contains(goal)
}

/// Each crate in the repository, with its folder.
fn crates() -> Result<Vec<(String, Crate)>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut folders = Vec::<PathBuf>::new();
    for top in ["core", "brokers", "notifiers", "policies", "runtime", "xtask"] {
        folders.push(root.join(top));
        for entry in fs::read_dir(root.join(top))? {
            folders.push(entry?.path());
        }
    }
    folders.retain(|folder| folder.join("Cargo.toml").exists());
    assert!(folders.len() > 20, "only {folders:?} were found");
    let read = |folder: &PathBuf| {
        Ok((folder.strip_prefix(&root)?.display().to_string(), Crate::read(&folder.join("src"))?))
    };
    folders.iter().map(read).collect()
}

#[test]
fn no_modules_import_each_other() -> Result<()> {
    let mut found = Vec::new();
    for (folder, modules) in crates()? {
        found.extend(modules.cycles().iter().map(|import| format!("{folder}: {import}")));
    }
    assert!(found.is_empty(), "these imports form cycles:\n{}", found.join("\n"));
    Ok(())
}

#[test]
fn nothing_is_exported_by_a_glob() -> Result<()> {
    let mut found = Vec::new();
    for (folder, Crate(modules)) in crates()? {
        let with_glob = modules.iter().filter(|(_, module)| module.exports_by_glob);
        found.extend(with_glob.map(|(path, _)| format!("{folder}: {}", path.join("::"))));
    }
    assert!(found.is_empty(), "name each export in:\n{}", found.join("\n"));
    Ok(())
}

#[test]
fn a_ring_is_found_through_re_exports_folders_and_macros() -> Result<()> {
    let cycles_with = |last: &str| -> Result<usize> {
        let files = [
            ("", "pub use self::b::B;"),
            ("a", "use crate::B;"),
            ("b", "pub struct B;"),
            ("b/inner", "use super::B; fn f() { assert!(crate::c::holds()) }"),
            ("c", last),
        ];
        let mut modules = Crate::default();
        for (path, source) in files {
            let path = path.split_terminator('/').map(String::from).collect();
            modules.0.insert(path, Module::parse(source)?);
        }
        Ok(modules.cycles().len())
    };
    assert_eq!(cycles_with("use super::a::{self, A};")?, 3);
    assert_eq!(cycles_with("use other::a::A;")?, 0);
    assert_eq!(cycles_with("#[cfg(test)] mod tests { use crate::a::A; }")?, 0);
    Ok(())
}
