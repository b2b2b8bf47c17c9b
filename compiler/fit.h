#pragma once

#include <tutti/compiler/passes/packing.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>

#include <functional>

namespace tutti {

/// The packing nearest the default with which `make` gives a schedule within the target's steps and
/// blocks. Where there is none, it is the last that had few enough blocks, or else the first: so
/// the verifier then names the limit that could not be met.
Packing fit(const TargetRules& rules, const std::function<Schedule(const Packing&)>& make);

}  // namespace tutti
