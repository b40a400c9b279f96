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
/// A struct with padding does not compile, because those bytes have no value. The error names the
/// field that the gap is beside, as in "`Gappy` has padding before its field `value`".
///
/// ```compile_fail,E0080
/// midplane::plain! { struct Gappy { flag: u8, value: f64 } }
/// ```
///
/// A type that is not plain, such as one with a `bool`, an enum or a `String` in it, travels as a
/// [value](crate::Comm::send_value).
#[macro_export]
macro_rules! plain {
    ($(
        $(#[$($attribute:tt)*])*
        $visibility:vis struct $name:ident {$(
            $(#[$($field_attribute:tt)*])*
            $field_visibility:vis $field:ident: $type:ty
        ),* $(,)?}
    )*) => {$(
        $crate::__plain! {
            @derive
            $(#[$($attribute)*])*
            $visibility struct $name {$(
                $(#[$($field_attribute)*])*
                $field_visibility $field: $type
            ),*}
        }
        $crate::__plain! {
            @where_declared [$([$($attribute)*])*]
            #[allow(deprecated, unused_assignments, unused_mut)]
            const _: () = {
                let (mut end, mut at_the_end) = (0, "");
                $($crate::__plain! {
                    @where_declared [$([$($field_attribute)*])*]
                    {
                        ::core::assert!(
                            ::core::mem::offset_of!($name, $field) == end,
                            $crate::__plain!(@padding $name "before" $field),
                        );
                        end += ::core::mem::size_of::<$type>();
                        at_the_end = $crate::__plain!(@padding $name "after" $field);
                    }
                })*
                ::core::assert!(end == ::core::mem::size_of::<$name>(), "{}", at_the_end);
            };
        }
    )*};
    ($($item:item)*) => {$(
        $crate::__plain! { @derive $item }
    )*};
}

/// The parts of [`plain!`].
#[doc(hidden)]
#[macro_export]
macro_rules! __plain {
    (@derive $item:item) => {
        #[derive(Clone, Copy, $crate::bytemuck::Pod, $crate::bytemuck::Zeroable)]
        #[bytemuck(crate = "::midplane::bytemuck")]
        #[repr(C)]
        $item
    };
    (@padding $name:ident $side:literal $field:ident) => {
        ::core::concat!(
            "`", ::core::stringify!($name), "` has padding ", $side, " its field `",
            ::core::stringify!($field), "`; add a field that fills the gap, or reorder them"
        )
    };
    // Keeps the code only if every `cfg` among the attributes holds.
    (@where_declared [$([doc $($_:tt)*])*] $($code:tt)*) => { $($code)* };
    (@where_declared [[cfg $condition:tt] $($rest:tt)*] $($code:tt)*) => {
        #[cfg $condition]
        $crate::__plain! { @where_declared [$($rest)*] $($code)* }
    };
    (@where_declared [$_:tt $($rest:tt)*] $($code:tt)*) => {
        $crate::__plain! { @where_declared [$($rest)*] $($code)* }
    };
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
