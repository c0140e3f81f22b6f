// What a piece may ask for, and whether a lease could ever give it.
#pragma once

#include "pool/work.hpp"
#include "wire/lease_messages.hpp"

namespace watchbill::pool {

// The options of a group, as Python gives them. An amount of 0 was not asked for.
struct GroupSettings {
  Naming naming;
  std::string node;  // empty: any
  int cores = 0;
  MiB memory = 0;
  int gpus = 0;
  std::optional<Seconds> timeout;
  int retries = 0;
  bool fresh = false;
  bool may_fail = false;
  FIELDS(GroupSettings, naming, node, cores, memory, gpus, timeout, retries, fresh, may_fail)
};

// What a running piece may use, when that is more than its worker's own share.
struct PieceGrant {
  std::vector<int> cpus;
  std::vector<std::string> gpus;
  MiB memory = 0;
  int threads = 0;  // 0: as many as the worker has
  FIELDS(PieceGrant, cpus, gpus, memory, threads)
};

Needs needs_of(const GroupSettings& settings, const wire::LeaseTerms& lease);

// "2 cores, 1 GiB on node0".
std::string describe_needs(const Needs& needs);

// The rest of a sentence about the piece, if no node could ever hold it. Otherwise empty.
std::string why_too_large(const Needs& needs, const wire::LeaseTerms& lease);

// What the lease declared for each worker, or else its cores' share of its node.
MiB memory_share(const wire::LeaseTerms& lease, const std::string& node);

}  // namespace watchbill::pool
