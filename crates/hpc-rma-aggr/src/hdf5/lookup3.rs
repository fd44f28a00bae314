//! The checksum of HDF5's metadata: Bob Jenkins's `hashlittle`, with a seed of 0.

pub(super) fn hash(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; 12];
        padded[..block.len()].copy_from_slice(block);
        for (word, bytes) in state.iter_mut().zip(padded.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
        if blocks.peek().is_some() { mix(&mut state) } else { finish(&mut state) }
    }
    state[2]
}

fn mix(state: &mut [u32; 3]) {
    for (step, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let [this, next, last] = [step % 3, (step + 1) % 3, (step + 2) % 3];
        state[this] = state[this].wrapping_sub(state[last]) ^ state[last].rotate_left(bits);
        state[last] = state[last].wrapping_add(state[next]);
    }
}

fn finish(state: &mut [u32; 3]) {
    for (step, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (this, last) = ((step + 2) % 3, state[(step + 1) % 3]);
        state[this] = (state[this] ^ last).wrapping_sub(last.rotate_left(bits));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_gives_the_published_values() {
        assert_eq!(super::hash(b""), 0xdead_beef);
        assert_eq!(super::hash(b"Four score and seven years ago"), 0x1777_0551);
    }
}
