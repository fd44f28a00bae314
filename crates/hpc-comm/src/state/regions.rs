//! The names of the regions that a rank is in. Reports of stuck jobs need them without a profile too.

/// Deeper regions are ignored, which bounds what recursion and forgotten guards can cost.
const MOST_OPEN: usize = 32;

#[derive(Default)]
pub(crate) struct OpenRegions {
    /// From the outermost in, end to end.
    names: String,
    /// The key of each, and where its name starts.
    starts: Vec<(u64, usize)>,
    keys: u64,
}

impl OpenRegions {
    /// Returns the key that closes the region.
    #[inline]
    pub fn open(&mut self, name: &str) -> Option<u64> {
        if self.starts.len() == MOST_OPEN {
            return None;
        }
        self.keys += 1;
        self.starts.push((self.keys, self.names.len()));
        self.names.push_str(name);
        Some(self.keys)
    }

    #[inline]
    pub fn close(&mut self, key: u64) {
        match self.starts.pop_if(|(innermost, _)| *innermost == key) {
            Some((_, start)) => self.names.truncate(start),
            None => self.close_outer(key),
        }
    }

    #[cold]
    fn close_outer(&mut self, key: u64) {
        let depth = self.starts.iter().position(|&(each, _)| each == key).expect("it is open");
        let (_, start) = self.starts.remove(depth);
        let len = self.names.drain(start..self.starts[depth].1).as_str().len();
        self.starts[depth..].iter_mut().for_each(|(_, start)| *start -= len);
    }

    /// The names with slashes between them, or `None` outside all regions.
    pub fn path(&self) -> Option<String> {
        let starts = || self.starts.iter().map(|&(_, start)| start);
        let ends = starts().skip(1).chain([self.names.len()]);
        let names = Vec::from_iter(starts().zip(ends).map(|(start, end)| &self.names[start..end]));
        (!names.is_empty()).then(|| names.join("/"))
    }
}
