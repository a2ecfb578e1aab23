//! `cargo xtask new-broker NAME`: a renamed copy of `xtask/template`, in this workspace or out.
//!
//! The template is a member of the workspace, so it is built, linted and tested like any adapter.

mod standalone;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

const TEMPLATE: &str = "xtask/template";
/// What the template calls itself.
const PLACEHOLDER: &str = "plainjson";
/// A longer name would overflow lines that rustfmt has laid out.
const NAME_LIMIT: usize = 24;
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// The template's files that only an adapter with a simulator has.
const SIMULATOR_FILES: [&str; 2] = ["src/simulator", "tests/plainjson.rs"];

const WORKSPACE: &str = "Cargo.toml";
const FACADE: &str = "runtime/mamori/Cargo.toml";
const PLUGIN_LIST: &str = "runtime/mamori/src/plugins.rs";
const EDITED: [&str; 4] = [WORKSPACE, FACADE, PLUGIN_LIST, "Cargo.lock"];

#[derive(clap::Args, Default)]
pub struct Options {
    /// Its `kind` in the config, such as `acme` or `acme-fx`
    name: String,
    /// Write it to this new folder, as a crate of its own, and leave this repository as it is
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Add a simulated broker, for the whole conformance suite, `simulate` and `drill`
    #[arg(long)]
    simulator: bool,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    check_spelling(&options.name)?;
    match &options.out {
        // The shell is at the repository's root, and a person means the folder that they are in.
        Some(folder) => write_outside(shell, options, &std::path::absolute(folder)?),
        None => write_inside(shell, options),
    }
}

fn write_inside(shell: &Shell, options: &Options) -> Result<()> {
    let name = &options.name;
    let folder = Path::new("brokers").join(name);
    if shell.path_exists(&folder) || is_taken(shell, name)? {
        bail!("\"{name}\" is taken by a folder in brokers/, a kind or a feature; choose another");
    }

    let originals: Vec<_> =
        EDITED.iter().map(|path| shell.read_file(path)).collect::<Result<_, _>>()?;
    if let Err(error) = add_to_workspace(shell, options, &folder) {
        for (path, text) in EDITED.iter().zip(originals) {
            shell.write_file(path, text)?;
        }
        shell.remove_path(&folder)?;
        return Err(error.context("the adapter could not be added, so nothing was changed"));
    }
    println!(
        "Wrote brokers/{name}, a working adapter for an invented broker, and linked it in.\n\
         Test it with `cargo test -p mamori-broker-{name}`.\n\
         docs/contributing/plugins.md says how to fit it to the real one."
    );
    Ok(())
}

fn write_outside(shell: &Shell, options: &Options, folder: &Path) -> Result<()> {
    let (name, shown) = (&options.name, folder.display());
    ensure!(!shell.path_exists(folder), "{shown} exists; name a new folder");
    ensure!(!is_taken(shell, name)?, "\"{name}\" is taken by a kind or a feature; choose another");
    if let Err(error) = make_standalone(shell, options, folder) {
        shell.remove_path(folder)?;
        return Err(error.context("the adapter could not be written"));
    }
    println!(
        "Wrote {shown}, a working adapter for an invented broker.\n\
         Test it there with `cargo test`, and run mamori with it by `cargo run --features cli`.\n\
         docs/contributing/plugins.md says how to fit it to the real one."
    );
    Ok(())
}

fn check_spelling(name: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    ensure!(
        name.len() <= NAME_LIMIT
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.split('-').all(is_word),
        "{name:?} cannot name a broker; start with a letter, and use up to {NAME_LIMIT} \
         lower-case letters, digits and single hyphens, as in \"acme-fx\""
    );
    Ok(())
}

/// Whether the facade has a feature of this name, or an adapter quotes it, as it does its kinds.
fn is_taken(shell: &Shell, name: &str) -> Result<bool> {
    let quotes_it = |folder: &PathBuf| {
        let source = shell.read_file(folder.join("src/lib.rs"));
        source.is_ok_and(|source| source.contains(&format!("\"{name}\"")))
    };
    Ok(name.contains(PLACEHOLDER)
        || shell.read_file(FACADE)?.contains(&format!("\n{name} = ["))
        || shell.read_dir("brokers")?.iter().any(quotes_it))
}

fn copy_template(shell: &Shell, options: &Options, folder: &Path) -> Result<()> {
    copy_renamed(shell, Path::new(TEMPLATE), folder, &options.name)?;
    edit(shell, folder.join("Cargo.toml"), |text| Some(text.replace("publish = false\n", "")))?;
    if options.simulator {
        return Ok(());
    }
    for path in SIMULATOR_FILES {
        shell.remove_path(folder.join(path.replace(PLACEHOLDER, &options.name)))?;
    }
    edit(shell, folder.join("src/lib.rs"), |text| {
        Some(text.replace("#[cfg(feature = \"simulator\")]\nmod simulator;\n", ""))
    })?;
    edit(shell, folder.join("Cargo.toml"), |text| {
        let (text, _) = text.split_once("\n[features]")?;
        let is_kept = |line: &&str| !line.contains("optional") && !line.contains("\"simulator\"");
        Some(text.lines().filter(is_kept).map(|line| format!("{line}\n")).collect())
    })
}

/// Writes a crate that takes mamori from this checkout, with a `mamori` command of its own.
fn make_standalone(shell: &Shell, options: &Options, folder: &Path) -> Result<()> {
    copy_template(shell, options, folder)?;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
    let manifest = standalone::manifest(&options.name, root, options.simulator);
    shell.write_file(folder.join("Cargo.toml"), manifest)?;
    let library = snake_case(&format!("mamori-broker-{}", options.name));
    shell.write_file(folder.join("src/main.rs"), standalone::main(&library))?;
    // The versions that mamori is tested with.
    for file in ["Cargo.lock", "rustfmt.toml"] {
        shell.copy_file(file, folder)?;
    }
    Ok(shell.write_file(folder.join(".gitignore"), "/target\n")?)
}

fn add_to_workspace(shell: &Shell, options: &Options, folder: &Path) -> Result<()> {
    let name = &options.name;
    copy_template(shell, options, folder)?;
    for licence in LICENCES {
        shell.copy_file(licence, folder)?;
    }

    let package = format!("mamori-broker-{name}");
    edit(shell, WORKSPACE, |text| {
        let (version, _) = text.split_once("\nversion = \"")?.1.split_once('"')?;
        let line = format!(r#"{package} = {{ version = "{version}", path = "brokers/{name}" }}"#);
        insert_sorted(text, "mamori-broker-", &line)
    })?;
    edit(shell, FACADE, |text| {
        let features = if options.simulator { r#", features = ["simulator"]"# } else { "" };
        let line = format!("{package} = {{ workspace = true, optional = true{features} }}");
        let text = insert_sorted(text, r#"optional = true, features = ["simulator"]"#, &line)?;
        let feature = format!(r#"{name} = ["dep:{package}", "cli", "drill"]"#);
        let text = insert_sorted(&text, "dep:mamori-broker-", &feature)?;
        let (before, after) = text.split_once("\ndefault = [")?;
        Some(format!("{before}\ndefault = [\"{name}\", {after}"))
    })?;
    edit(shell, PLUGIN_LIST, |text| {
        let lines = format!("#[cfg(feature = \"{name}\")]\nuse {} as _;", snake_case(&package));
        insert_sorted(text, "use mamori_broker_", &lines)
    })?;
    let locked = cmd!(shell, "cargo update --workspace").ignore_status().output()?;
    ensure!(locked.status.success(), "cargo update: {}", String::from_utf8_lossy(&locked.stderr));
    Ok(())
}

fn copy_renamed(shell: &Shell, from: &Path, to: &Path, name: &str) -> Result<()> {
    let snake = snake_case(name);
    let rename = |text: &str| {
        text.replace(&PLACEHOLDER.to_uppercase(), &snake.to_uppercase())
            .replace(&format!("_{PLACEHOLDER}"), &format!("_{snake}"))
            .replace(PLACEHOLDER, name)
    };
    for path in shell.read_dir(from)? {
        let copy = to.join(rename(&path.file_name().unwrap_or_default().to_string_lossy()));
        if path.is_dir() {
            copy_renamed(shell, &path, &copy, name)?;
        } else {
            shell.write_file(copy, rename(&shell.read_file(path)?))?;
        }
    }
    Ok(())
}

fn edit(
    shell: &Shell,
    path: impl AsRef<Path>,
    change: impl FnOnce(&str) -> Option<String>,
) -> Result<()> {
    let path = path.as_ref();
    let text = change(&shell.read_file(path)?.replace("\r\n", "\n"));
    let text = text.with_context(|| format!("{} no longer lists the brokers", path.display()))?;
    Ok(shell.write_file(path, text)?)
}

/// Puts `entry` in order among the entries whose last line holds `mark`.
fn insert_sorted(text: &str, mark: &str, entry: &str) -> Option<String> {
    let mut lines: Vec<_> = text.lines().collect();
    let (key, height) = (entry.lines().last()?, entry.lines().count());
    let is_peer = |line: &&str| line.contains(mark);
    let place = match lines.iter().position(|line| is_peer(line) && *line > key) {
        Some(next) => (next + 1).checked_sub(height)?,
        None => lines.iter().rposition(is_peer)? + 1,
    };
    lines.insert(place, entry);
    Some(lines.join("\n") + "\n")
}

fn snake_case(name: &str) -> String {
    name.replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files that the task reads and edits, without the rest of the workspace.
    fn partial_tree() -> Result<(Shell, xshell::TempDir)> {
        let shell = Shell::new()?;
        let (root, tree) = (shell.current_dir().join(".."), shell.create_temp_dir()?);
        shell.change_dir(tree.path());
        for file in EDITED
            .into_iter()
            .chain(LICENCES)
            .chain(["brokers/gmo-coin/src/lib.rs", "rustfmt.toml"])
        {
            shell.write_file(file, shell.read_file(root.join(file))?)?;
        }
        copy_renamed(&shell, &root.join(TEMPLATE), Path::new(TEMPLATE), PLACEHOLDER)?;
        Ok((shell, tree))
    }

    /// The error for `name`, which must leave the tree as it was.
    fn refusal(shell: &Shell, name: &str) -> String {
        let state =
            || (EDITED.map(|file| shell.read_file(file).ok()), shell.read_dir("brokers").ok());
        let before = state();
        let error =
            run(shell, &Options { name: name.to_owned(), ..Options::default() }).unwrap_err();
        assert!(state() == before, "{name:?} changed the tree");
        format!("{error:#}")
    }

    #[test]
    fn bad_and_taken_names_are_refused() {
        let (shell, _tree) = partial_tree().unwrap();
        let long = "a".repeat(NAME_LIMIT + 1);
        for name in ["", "Acme", "acme_fx", "a--b", "a-", "7up", "../up", "a b", "証券", &long] {
            assert!(refusal(&shell, name).contains("cannot name a broker"), "{name}");
        }
        for name in ["gmo-coin", "gmo-fx", "slack", "default", PLACEHOLDER] {
            assert!(refusal(&shell, name).contains("is taken"), "{name}");
        }
    }

    #[test]
    fn a_failure_at_any_step_is_undone() {
        let (shell, _tree) = partial_tree().unwrap();
        assert!(refusal(&shell, "no-such").contains("cargo update"));

        shell.write_file(PLUGIN_LIST, "").unwrap();
        assert!(refusal(&shell, "no-such").contains("plugins.rs no longer lists the brokers"));
    }

    #[test]
    fn a_crate_outside_has_the_templates_dependencies_and_a_simulator_only_if_asked() {
        let (shell, tree) = partial_tree().unwrap();
        for simulator in [false, true] {
            let folder = tree.path().join(simulator.to_string());
            let options = Options { name: "acme".to_owned(), out: Some(folder.clone()), simulator };
            run(&shell, &options).unwrap();
            let read = |file| shell.read_file(folder.join(file)).unwrap();
            for file in ["Cargo.toml", "src/lib.rs"] {
                assert_eq!(read(file).contains("simulator"), simulator, "{file}");
            }
            assert_eq!(shell.path_exists(folder.join("tests/acme.rs")), simulator);
            assert!(run(&shell, &options).is_err() && shell.path_exists(folder.join("src")));
        }
        let template = shell.read_file(Path::new(TEMPLATE).join("Cargo.toml")).unwrap();
        let outside = shell.read_file(tree.path().join("true/Cargo.toml")).unwrap();
        let dependencies = template.split_once("[dependencies]").unwrap().1.lines();
        for line in dependencies.filter(|line| line.contains("workspace")) {
            let name = line.split(['.', ' ']).next().unwrap();
            assert!(outside.contains(&format!("\n{name} = ")), "{name}");
        }
    }

    #[test]
    fn a_crate_inside_that_has_no_simulator_names_none() {
        let (shell, _tree) = partial_tree().unwrap();
        let options = Options { name: "acme".to_owned(), ..Options::default() };
        copy_template(&shell, &options, Path::new("acme")).unwrap();
        let manifest = shell.read_file("acme/Cargo.toml").unwrap();
        assert!(!manifest.contains("simulator") && manifest.contains("conformance"), "{manifest}");
    }

    #[test]
    fn an_entry_goes_in_order_among_its_peers() {
        let insert =
            |entry| insert_sorted("top\n#b\nuse b\n#d\nuse d\nend\n", "use", entry).unwrap();
        assert_eq!(insert("#a\nuse a"), "top\n#a\nuse a\n#b\nuse b\n#d\nuse d\nend\n");
        assert_eq!(insert("#e\nuse e"), "top\n#b\nuse b\n#d\nuse d\n#e\nuse e\nend\n");
    }
}
