//! Buffered sends, matched probes, persistent requests, cancelling, and derived datatypes.

use midplane::{Any, Datatype, Duration, Error};
use proptest::prelude::*;

use crate::support::{everywhere, failure, on_every_network};

#[test]
fn two_long_buffered_sends_do_not_wait_for_each_other() {
    on_every_network("bgl:2x1x1", |world| {
        let other = 1 - world.rank();
        let mut data = vec![world.rank() as u64; 50_000];
        world.bsend(&data, other, 0)?;
        data.fill(9);
        world.recv(&mut data, other, 0)?;
        assert_eq!(data, vec![other as u64; 50_000]);
        Ok(())
    });
}

#[test]
fn a_matched_message_is_hidden_from_later_receives() {
    everywhere("bgl:2x1x1", |world| {
        if world.rank() == 0 {
            world.send(&[1u8], 1, 0)?;
            return world.send(&[2u8, 2], 1, 0);
        }
        let first = world.mprobe::<u8>(Any, Any)?;
        assert_eq!(world.recv_vec::<u8>(0, 0)?.0, [2, 2]);
        assert!(world.improbe::<u8>(Any, Any)?.is_none());
        assert_eq!(first.recv_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn a_persistent_request_cannot_start_twice_or_overflow() {
    let error = failure("bgl:2x1x1", |world| {
        if world.rank() == 0 {
            return world.send(&[1u32; 3], 1, 0);
        }
        let mut receive = world.recv_init(vec![0u32; 2], 0, 0)?;
        receive.start()?;
        assert!(receive.start().is_err());
        receive.wait().map(drop)
    });
    assert!(matches!(error.cause(), Error::Truncated { sent: 3, capacity: 2, .. }), "{error}");
}

#[test]
fn a_cancelled_send_never_arrives_and_a_matched_one_is_not_cancelled() {
    on_every_network("bgl:2x1x1", |world| {
        let long = [7u64; 10_000];
        if world.rank() == 1 {
            world.barrier()?;
            assert_eq!(world.recv_vec::<u64>(0, 0)?.0, [1]);
            return world.recv_vec::<u64>(0, 0).map(|got| assert_eq!(got.0, long));
        }
        world.scope(|scope| {
            assert_eq!(scope.isend(&long, 1, 0)?.cancel()?, None);
            assert_eq!(scope.issend(&long[..1], 1, 0)?.cancel()?, None);
            assert_eq!(scope.irecv_vec::<u8>(Any, Any)?.cancel()?, None);
            world.barrier()?;
            world.send(&[1u64], 1, 0)?;
            world.charge(Duration::from_millis(1));
            assert!(scope.isend(&long, 1, 0)?.cancel()?.is_some());
            Ok(())
        })
    });
}

#[test]
fn a_datatype_with_gaps_costs_its_copies() {
    let time = |stride| {
        let pattern = Datatype::of::<f64>().vector(100, 1, stride).unwrap();
        let run = everywhere("bgl:2x1x1", |world| match world.rank() {
            0 => world.send_typed(&[1.0; 200], &pattern, 1, 0).map(|()| 0),
            _ => world.recv_typed(&mut [0.0; 200], &pattern, 0, 0).map(|status| status.count()),
        });
        assert_eq!(run.results()[1], 100);
        run.elapsed()
    };
    assert!(time(2) > time(1));
}

#[test]
fn a_datatype_that_does_not_fit_is_refused() {
    let byte = Datatype::of::<u8>();
    assert!(byte.vector(2, 1, 4).unwrap().pack(&[0u8; 4]).is_err());
    assert!(byte.vector(2, 1, -1).unwrap().pack(&[0u8; 4]).is_err());
    assert!(byte.contiguous(3).unwrap().pack(&[0u16; 4]).is_err());
    assert!(byte.unpack(&[0u8; 2], &mut [0; 4]).is_err());
    assert!(byte.subarray(&[(3, 2..4)]).is_err());
    assert!(byte.vector(usize::MAX, usize::MAX, isize::MAX).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn blocks_of_vectors_pick_what_nested_loops_pick(
        (count, length, gap) in (1usize..4, 1usize..4, 0usize..3),
        blocks in prop::collection::vec((0usize..9, 0usize..3), 0..4),
    ) {
        let (stride, data) = (length + gap, (0..400).collect::<Vec<u32>>());
        let vector = Datatype::of::<u32>().vector(count, length, stride as isize).unwrap();
        let datatype = vector.indexed(blocks.iter().map(|&(at, n)| (at as isize, n))).unwrap();
        let mut expected = Vec::new();
        for copy in blocks.iter().flat_map(|&(at, n)| at..at + n) {
            for start in (0..count).map(|i| copy * ((count - 1) * stride + length) + i * stride) {
                expected.extend_from_slice(&data[start..start + length]);
            }
        }
        prop_assert_eq!(&datatype.pack(&data).unwrap(), &expected);
        let mut back = vec![0; 400];
        datatype.unpack(&expected, &mut back).unwrap();
        let kept = |i: u32| if expected.contains(&i) { i } else { 0 };
        prop_assert!((0..400).all(|i| back[i as usize] == kept(i)));
    }
}
