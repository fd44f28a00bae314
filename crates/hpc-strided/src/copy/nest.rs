//! Nested loops over the runs of bytes that a copy or an accumulate visits.

/// One loop, with its steps in bytes.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub len: usize,
    pub to: isize,
    pub from: isize,
}

impl Loop {
    pub const ONCE: Self = Self { len: 1, to: 0, from: 0 };

    #[inline(always)]
    pub fn each(
        self,
        mut to: *mut u8,
        mut from: *const u8,
        mut body: impl FnMut(*mut u8, *const u8),
    ) {
        for _ in 0..self.len {
            body(to, from);
            (to, from) = (to.wrapping_offset(self.to), from.wrapping_offset(self.from));
        }
    }
}

/// Three loops around a run of bytes, innermost first.
pub(super) struct Nest {
    pub run: usize,
    pub loops: [Loop; 3],
    pub to: *mut u8,
    pub from: *const u8,
}

impl Nest {
    #[inline(always)]
    pub fn each_run(&self, body: impl Fn(*mut u8, *const u8) + Copy) {
        let [inner, middle, outer] = self.loops;
        outer.each(
            self.to,
            self.from,
            #[inline(always)]
            |to, from| {
                middle.each(
                    to,
                    from,
                    #[inline(always)]
                    |to, from| inner.each(to, from, body),
                );
            },
        );
    }
}
