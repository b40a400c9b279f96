//! What messages are made of.

/// A type that can be sent: plain bytes, with no pointers and no padding.
///
/// The integers, the floats and arrays of them are elements. So is every [`bytemuck::Pod`], and
/// [`plain!`](crate::plain) declares a struct that is one.
#[diagnostic::on_unimplemented(note = "declare a struct with `midplane::plain!` to send it")]
pub trait Element: bytemuck::Pod {}

impl<T: bytemuck::Pod> Element for T {}

/// Declares a struct that can be sent as it is. It gets `Clone`, `Copy` and C's layout.
///
/// ```
/// midplane::plain! {
///     #[derive(Debug, PartialEq)]
///     pub struct Particle { pub position: [f64; 3], pub id: u64 }
/// }
///
/// let machine: midplane::Machine = "bgl:2x1x1".parse()?;
/// let sent = Particle { position: [1.0, 2.0, 3.0], id: 7 };
/// machine.run(|world| {
///     if world.rank() == 0 {
///         return world.send(&[sent], 1, 0);
///     }
///     assert_eq!(world.recv_vec::<Particle>(0, 0)?.0, [sent]);
///     Ok(())
/// })?;
/// # Ok::<(), midplane::Error>(())
/// ```
///
/// A struct with padding does not compile, because those bytes have no value. Add a field to
/// fill the gap.
///
/// ```compile_fail,E0080
/// midplane::plain! { struct Gappy { flag: u8, value: f64 } }
/// ```
#[macro_export]
macro_rules! plain {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, $crate::bytemuck::Pod, $crate::bytemuck::Zeroable)]
        #[bytemuck(crate = "::midplane::bytemuck")]
        #[repr(C)]
        $item
    )*};
}

/// The bytes of a buffer.
#[inline]
pub(super) fn bytes_of<T: Element>(buffer: &[T]) -> &[u8] {
    if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(buffer) }
}

/// The bytes of a buffer, to write to.
#[inline]
pub(super) fn bytes_of_mut<T: Element>(buffer: &mut [T]) -> &mut [u8] {
    if size_of::<T>() == 0 { &mut [] } else { bytemuck::cast_slice_mut(buffer) }
}

/// Elements from their bytes, which need not be aligned.
pub(super) fn to_vec<T: Element>(bytes: &[u8]) -> Vec<T> {
    if size_of::<T>() == 0 { Vec::new() } else { bytemuck::pod_collect_to_vec(bytes) }
}
