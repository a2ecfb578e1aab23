//! What is printed.

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// Begins a table.
pub fn heading<const N: usize>(title: &str, columns: [&str; N]) {
    println!("\n{title:<50}{}", columns.map(|name| format!("{name:>12}")).concat());
}

pub fn row<const N: usize>(name: &str, figures: [f64; N]) {
    println!("  {name:<48}{}", figures.map(|figure| format!("{figure:>12.1}")).concat());
}

/// Prints a figure beside its target, and says whether it meets it.
pub fn judge(name: &str, figure: f64, target: Target) -> bool {
    let (met, wanted) = match target {
        Target::AtLeast(least) => (figure >= least, format!("at least {least}")),
        Target::AtMost(most) => (figure <= most, format!("at most {most}")),
    };
    println!("  {name:<48}{figure:>12.2}  {} ({wanted})", if met { "met" } else { "MISSED" });
    met
}
