//! The profile's own messages, which it does not count.

use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::inbox::kinds;

pub(super) fn send(channel: &Channel, dest: usize, data: Buffer) {
    channel.post(dest, kinds::PROFILE, data, false, channel.unsent());
    channel.endpoint().state.note_progress();
}

pub(super) async fn receive(channel: &Channel, source: usize) -> Buffer {
    channel.receive(source, kinds::PROFILE).await
}
