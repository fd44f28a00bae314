//! Strided views of `ndarray`.

use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::item::Item;
use super::{Message, SendBuffer};
use crate::error::Result;

impl SendBuffer<'_> {
    /// Packs the shape and the elements of a view with any strides, for [`Message::get_array`].
    ///
    /// Its [`Size`](crate::Size) is that of a slice with a `u64` for each axis, and a slice of its
    /// elements. Needs the `ndarray` feature.
    pub fn put_array<T: Pod, D: Dimension>(&mut self, view: ArrayView<'_, T, D>) -> &mut Self {
        match self.write_array(&view) {
            Some(end) => self.commit(end, Item::array::<T>()),
            None => self.refuse(Item::array::<T>(), view.len()),
        }
    }

    /// Returns the array's end, unless there is no memory for it.
    fn write_array<T: Pod, D: Dimension>(&mut self, view: &ArrayView<'_, T, D>) -> Option<usize> {
        let (shape, end) = self.start_slice::<u64>(self.draft.len, view.ndim())?;
        shape.iter_mut().zip(view.shape()).for_each(|(packed, &len)| *packed = len as u64);
        let (elements, end) = self.start_slice::<T>(end, view.len())?;
        let packed = ArrayViewMut::from_shape(view.raw_dim(), elements);
        packed.expect("there is a place for each element").assign(view);
        Some(end)
    }
}

impl<'a> Message<'a> {
    /// Borrows an array in its packed shape, last axis fastest, with no copy. Needs the `ndarray`
    /// feature.
    pub fn get_array<T: Pod, D: Dimension>(&mut self) -> Result<ArrayView<'a, T, D>> {
        self.read(Item::array::<T>(), |message, start, item| {
            let (lens, end) = message.slice_at::<u64>(start, item)?;
            let (elements, end) = message.slice_at::<T>(end, item)?;
            if let Some(axes) = D::NDIM.filter(|&axes| axes != lens.len()) {
                let cause = format!("it has {} axes, not {axes}", lens.len());
                return Err(message.malformed(item, cause));
            }
            let mut shape = D::zeros(lens.len());
            for (axis, &len) in lens.iter().enumerate() {
                shape[axis] = usize::try_from(len).unwrap_or(usize::MAX);
            }
            let view = ArrayView::from_shape(shape, elements).ok();
            match view.filter(|view| view.len() == elements.len()) {
                Some(view) => Ok((view, end)),
                None => Err(message.malformed(item, "its shape does not fit its elements")),
            }
        })
    }
}
