//! The command line. `cargo xtask demo` compiles this file too.

use std::ops::RangeInclusive;
use std::path::PathBuf;

pub const SIZES: RangeInclusive<i64> = 4..=4096;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The cells along each side, 4 to 4096 [default: 128, or the checkpoint's]
    #[arg(long, value_parser = clap::value_parser!(u16).range(SIZES), allow_negative_numbers = true)]
    pub size: Option<u16>,
    /// The Reynolds number [default: 100, or the checkpoint's]
    #[arg(long, value_parser = positive, allow_negative_numbers = true)]
    pub re: Option<f64>,
    /// The step to stop at, counted from the very start also after a restart
    #[arg(long, default_value = "20000", allow_negative_numbers = true)]
    pub steps: u64,
    /// The folder for the checkpoint, velocity.npy and flow.png
    #[arg(long, value_name = "DIR", default_value = "out")]
    pub out: PathBuf,
    /// Go on from the checkpoint in this folder or file, on any number of ranks
    #[arg(long, value_name = "DIR")]
    pub restart: Option<PathBuf>,
    /// Show the progress bar even if standard error is no terminal
    #[arg(long)]
    pub progress: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse::<f64>().ok();
    number.filter(|number| number.is_normal() && *number > 0.0).ok_or("it must be a number above 0")
}
