//! Layouts written as letters: `view("BA")` is a rank that sees the GPUs B and A, in that order.

use hpc_gpu_env::{Assignment, Gpu, Uuid, View};

/// UUIDs differ in one byte only, early for some letters and late for others.
pub fn uuid(letter: char) -> Uuid {
    let mut bytes = [0; 16];
    bytes[[0, 15, 8][letter as usize % 3]] = letter as u8;
    Uuid::from_bytes(bytes)
}

pub fn view(letters: &str) -> View {
    let gpu = |(ordinal, letter)| {
        let mut gpu = Gpu::new(ordinal, uuid(letter));
        gpu.name = Some(letter.to_string());
        gpu
    };
    let mut view = View::new(letters.chars().enumerate().map(gpu));
    view.host = "host".to_owned();
    view.cpus = (0..8).collect();
    view.visibility = Some(format!("VISIBLE={letters}"));
    view
}

pub fn letters(assignment: &Assignment) -> String {
    assignment.gpus.iter().filter_map(|gpu| gpu.name.as_deref()).collect()
}
