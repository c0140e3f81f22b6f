// The part of a lease that only pool.dask() needs: a Dask scheduler, and workers that have served
// no other.
#include "run/lease.hpp"

namespace watchbill {

void Lease::need_dask_scheduler() {
  if (dask_scheduler_ || slots_.empty()) return;
  const bool with_driver = driver_node_ && run_.residents.node(*driver_node_).channel;
  // It books nothing, and borrows the workers' cores.
  Share share{.node = with_driver ? *driver_node_ : slots_.begin()->second.share.node};
  for (const auto& [id, slot] : slots_) {
    if (slot.share.node != share.node) continue;
    share.cores.insert(share.cores.end(), slot.share.cores.begin(), slot.share.cores.end());
  }
  dask_scheduler_ = run_.processes.start(
      {.entry = "watchbill.pool.dask_scheduler:run_scheduler",
       .spec = wire::DaskSchedulerSpec{step_.path, directory(), dask_endpoint(share.node)},
       .share = share,
       .log = step_.log},
      [this](const Json& message) {
        const auto ready = wire::as<wire::Listening>(message);
        if (!ready) return;
        dask_address_ = ready->contact;
        announce_dask();
      },
      [this](const ProcessEnd& ending) { dask_scheduler_ended(ending); });
}

// It ends itself when a worker is lost, and the driver hears of that loss instead.
void Lease::dask_scheduler_ended(const ProcessEnd& ending) {
  const bool expected = dask_written_off_;
  write_off_dask_scheduler();
  dask_written_off_ = false;
  dask_scheduler_.reset();
  if (phase_ != Phase::open) return finish_closing();
  if (!dask_wanted_) return;
  if (!expected) return fail("Dask's scheduler " + ending.account());
  renew_dask_workers();
}

// The driver may ask for Dask again before this scheduler's end has been reported.
void Lease::write_off_dask_scheduler() {
  if (std::exchange(dask_written_off_, true)) return;
  dask_address_.clear();
  ++generation_;
}

void Lease::renew_dask_workers() {
  engine_ = Engine::dask;
  for (const auto& [id, slot] : std::map(slots_)) {
    if (!slot.process || slot.generation != generation_) dismiss(id, Slot::Fate::retire);
  }
  if (dask_wanted_) need_dask_scheduler();
  announce_dask();
}

void Lease::announce_dask() {
  if (!dask_wanted_ || dask_address_.empty() || !all_joined()) return;
  dask_wanted_ = false;
  wire::DaskReady ready{dask_address_};
  for (const auto& [id, slot] : slots_) ready.workers.push_back(slot.worker);
  tell_driver_(ready);
}

}  // namespace watchbill
