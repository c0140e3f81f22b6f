// The part of a lease that only Dask needs: a scheduler, and workers that all belong to that one.
#include <fmt/format.h>

#include "run/lease.hpp"

namespace watchbill {

void Lease::need_dask_scheduler(NodeId near) {
  if (dask_scheduler_) return;
  const bool with_driver = driver_node_ && run_.residents.node(*driver_node_).channel;
  // It is idle but under pool.dask(), so it books nothing and borrows the workers' cores.
  Share share{.node = with_driver ? *driver_node_ : near};
  for (const auto& [id, seat] : seats_) {
    if (seat.share.node != share.node) continue;
    share.cores.insert(share.cores.end(), seat.share.cores.begin(), seat.share.cores.end());
  }
  ++generation_;
  dask_scheduler_ = run_.processes.start(
      {.entry = "watchbill.pool.dask_scheduler:run_scheduler",
       .fields = errand_fields("dask_scheduler", share.node),
       .share = share,
       .log = step_.log},
      [this](Json message) {
        if (message["type"] != "ready") return;
        dask_address_ = message["contact"];
        for (const auto& [id, seat] : seats_) {
          if (!seat.process || seat.generation != generation_) continue;
          run_.processes.send(*seat.process, {{"type", "scheduler"}, {"address", dask_address_}});
        }
        announce_dask();
      },
      [this](const Ending& ending) { dask_scheduler_ended(ending); });
}

void Lease::dask_scheduler_ended(const Ending& ending) {
  dask_scheduler_.reset();
  const bool was_ready = !std::exchange(dask_address_, nullptr).is_null();
  if (phase_ != Phase::open) return finish_closing();
  if (!ending.refusal.empty()) return fail("Dask's scheduler failed: " + ending.refusal);
  if (!was_ready && ending.cause == "exit") return fail("Dask's scheduler " + ending.detail);
  if (dask_wanted_) return renew_dask_workers();
  if (frozen_) {
    return tell_driver_({{"type", "dask_lost"}, {"cause", ending.cause}, {"detail", ending.detail}});
  }
  // Workers that have joined carry bundles without it. The others are waiting for its address.
  for (const auto& entry : std::map(seats_)) {
    if (!entry.second.joined) dismiss(entry.first, Seat::Fate::retire);
  }
}

void Lease::renew_dask_workers() {
  engine_ = Engine::dask;
  // Seating one worker may start a new scheduler, so judge them all first.
  std::vector<SeatId> stale;
  for (const auto& [id, seat] : seats_) {
    const bool current = dask_scheduler_ && seat.generation == generation_;
    if (!seat.process || !current) stale.push_back(id);
  }
  for (const SeatId id : stale) dismiss(id, Seat::Fate::retire);
  announce_dask();
}

void Lease::announce_dask() {
  if (!dask_wanted_ || dask_address_.is_null() || !all_joined()) return;
  dask_wanted_ = false;
  Json workers = Json::array();
  for (const auto& [id, seat] : seats_) workers.push_back(seat.worker);
  tell_driver_({{"type", "dask_ready"}, {"address", dask_address_}, {"workers", workers}});
}

}  // namespace watchbill
