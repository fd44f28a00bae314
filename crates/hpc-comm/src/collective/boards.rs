//! The memory that a collective shares with the other ranks of its cell.

use std::io;
use std::ops::Range;

use super::fold::SETTLED;
use super::session::Session;
use crate::shm::board::{Board, Shape};
use crate::shm::segment::{Segment, SegmentAddress};

/// Both are `None` on a rank that is alone in its cell.
#[derive(Default)]
pub(crate) struct Boards {
    pub narrow: Option<Board>,
    wide: Option<Board>,
}

impl Boards {
    pub fn new(narrow: Option<Board>) -> Self {
        Self { narrow, wide: None }
    }
}

impl Session<'_> {
    /// The board of this rank's cell, `None` if it is alone there. All of the cell must call this.
    ///
    /// Its slots hold 256 KiB, or 16 KiB if the memory for that cannot be had. So cells may differ.
    pub async fn board(&mut self) -> Option<&mut Board> {
        let narrow = self.boards.narrow.as_ref()?;
        if self.boards.wide.is_none() {
            let (index, members) = (narrow.index(), narrow.members());
            let len = Shape::WIDE.bytes_of(0..members).end;
            let segment =
                Box::pin(self.cell_segment(len, Shape::WIDE.bytes_of(index..index + 1))).await;
            let segment = self.channel().or_messages(segment).flatten();
            let narrow = self.boards.narrow.as_mut()?;
            if narrow.share(u64::from(segment.is_some()), &[]).await != 0 {
                let cells = self.comm().cells();
                let ranks = cells.members(cells.part_of(self.comm().rank()));
                self.boards.wide =
                    segment.map(|s| Board::new(s, Shape::WIDE, self.comm().channel(), ranks));
            }
        }
        self.boards.wide.as_mut().or(self.boards.narrow.as_mut())
    }

    /// One segment for the whole cell, which must all call this. Only some may get an error. If
    /// the cell's first rank does, the others get `None`.
    pub(crate) async fn cell_segment(
        &mut self,
        len: usize,
        own: Range<usize>,
    ) -> io::Result<Option<Segment>> {
        let sharing = self.comm().runtime().host.sharing();
        let Some(board) = &mut self.boards.narrow else {
            return Segment::private(len).map(Some);
        };
        let created = (board.index() == 0).then(|| Segment::create(sharing, len, own.clone()));
        let address = created.as_ref().and_then(|created| Some(created.as_ref().ok()?.1.address()));
        board.share(SETTLED, bytemuck::cast_slice(address.as_slice())).await;
        let attached =
            match (&created, bytemuck::try_pod_read_unaligned::<SegmentAddress>(board.part(0))) {
                (None, Ok(address)) => Segment::attach(sharing, address, own).map(Some),
                _ => Ok(None),
            };
        // The offer must stand until all have attached.
        board.share(SETTLED, &[]).await;
        created.map_or(attached, |created| Ok(Some(created?.0)))
    }
}
