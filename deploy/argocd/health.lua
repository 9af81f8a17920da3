-- Argo CD's health of a NodeGroup, a NodeRule or a NodeOperation.
local HEALTH = {
  Ready = "Healthy",
  Reconciling = "Progressing",
  Paused = "Suspended",
  -- It will not go on without a person, and alerts watch for Degraded.
  Held = "Degraded",
  Stalled = "Degraded",
}

local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "nodeherd has yet to judge this generation" }
end

local message = ""
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Ready" then
    message = condition.message
  end
end
return { status = HEALTH[status.state] or "Progressing", message = message }
