use anyhow::Result;
use rankproof_gpu::cudarc::driver::{result, sys};
use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, During, Identity, ipc};
use rankproof_harness::{Backend, Case, Context, Fault, FaultKind, Probe};
use rankproof_numerics::Memory;
use rankproof_ranks::Group;
use rankproof_report::fabric::{Fabric, Medium};

use crate::pairs::{self, Direction, Measured, Payload, Step, Transfer};
use crate::schedule;

/// NVLink takes a third of a millisecond for these.
const BYTES: usize = 128 << 20;

/// The case `links/peers`: each GPU writes into the memory of every other GPU of its host.
pub struct Peers;

impl Probe for Peers {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let case = |&backend| Case {
            least_ranks: 2,
            limit: None,
            ..Case::new("links/peers", backend, format!("{BYTES} bytes"))
        };
        backends.iter().find(|backend| backend.uses_gpu()).map(case).into_iter().collect()
    }

    fn takes(&self, fault: FaultKind) -> bool {
        matches!(fault, FaultKind::Bitflip | FaultKind::Nan)
    }

    fn run(&self, _: &Case, context: &Context) -> Result<Option<Fabric>> {
        let (world, device) = (&context.placement.group, context.placement.device());
        let allocate = || {
            anyhow::Ok((Payload::new(device, BYTES, context.placement.seed)?, device.zeros(BYTES / size_of::<f64>())?))
        };
        let (payload, target) = world.agree(allocate())?;
        let copies = &mut Copies { device, payload, target, context };
        let if_none = "no two ranks on a host have different GPUs that can be opened from both";
        pairs::survey(context, schedule::gpus_of_each_host(context.ranks), copies, if_none)
    }
}

struct Copies<'a> {
    device: &'a Device,
    payload: Payload<Device>,
    /// Other ranks write here.
    target: DeviceBuffer<f64>,
    context: &'a Context<'a>,
}

impl Copies<'_> {
    /// Whether this rank's GPU can reach the one with this UUID, if this process sees that at all.
    fn can_access(&self, uuid: &str) -> Result<Option<bool>> {
        const ACTION: &str = "asking for peer access";
        let Some(ordinal) = Identity::visible()?.iter().position(|gpu| gpu.uuid == uuid) else { return Ok(None) };
        let (own, other, mut can) =
            (self.device.stream().context().cu_device(), result::device::get(ordinal as i32).during(ACTION)?, 0);
        // SAFETY: it writes one integer.
        unsafe { sys::cuDeviceCanAccessPeer(&mut can, own, other) }.result().during(ACTION)?;
        Ok(Some(can != 0))
    }

    fn direction(&mut self, pair: &Group, sender: usize) -> Result<Option<Direction>> {
        let (device, is_sender) = (self.device, pair.rank() == sender);
        let own = (device.identity()?.uuid, ipc::export(device, self.target.device_address()).ok());
        let (uuid, handle) = pair.broadcast(1 - sender, Some(own));
        let access = pair.broadcast(sender, Some(self.can_access(&uuid)?));
        let mut opened = handle
            .filter(|_| is_sender && access == Some(true))
            .and_then(|handle| ipc::Opened::new(device, &handle).ok());
        // A container or a scheduler may keep the ranks apart, which says nothing of the GPUs.
        if !pair.any(opened.is_some()) {
            return Ok((access == Some(false)).then(Direction::default));
        }
        let Self { payload, target, context, .. } = self;
        // SAFETY: the receiver's target has this length, and barriers keep the two ranks' uses of it apart.
        let mut remote = opened
            .as_mut()
            .map(|opened| unsafe { DeviceSlice::<f64>::from_raw_parts_mut(opened.address(), target.len()) });
        let direction = pairs::repeat(pair, BYTES, context, |step| {
            match (step, &mut remote) {
                (Step::Reset, None) => device.fill(target, f64::NAN)?,
                (Step::Transfer, Some(remote)) => {
                    device.copy(&payload.values, remote)?;
                    Fault::from(context.fault).offer(device, &mut remote[..1])?;
                }
                (Step::Check, None) => return Ok(device.digest(target, 0)? != payload.digest),
                _ => {}
            }
            Ok(device.synchronize().map(|()| false)?)
        });
        // The receiver may free its memory only after this.
        drop(opened);
        pair.barrier();
        direction.map(Some)
    }
}

impl Transfer for Copies<'_> {
    const MEDIUM: Medium = Medium::PeerAccess;

    fn measure(&mut self, pair: &Group) -> Result<Option<Measured>> {
        let both = self.direction(pair, 0)?.zip(self.direction(pair, 1)?);
        Ok(both.map(|both| Measured { directions: both.into(), latency_seconds: None }))
    }
}
