// The whole public API.
#pragma once

#include "headrace/array.h"
#include "headrace/context.h"
#include "headrace/eigh.h"
#include "headrace/error.h"
#include "headrace/info.h"
#include "headrace/kernel.h"
#include "headrace/kernel_estimators.h"
#include "headrace/kernel_tuning.h"
#include "headrace/linalg.h"
#include "headrace/matrix.h"
#include "headrace/memory.h"
#include "headrace/model_file.h"
#include "headrace/moments_evolve.h"
#include "headrace/operators.h"
#include "headrace/period.h"
#include "headrace/period_models.h"
