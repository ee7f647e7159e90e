-- Posts its first argument, and counts the replies that differ from its second.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  wrk.method, wrk.body = "POST", arguments[1]
  expected, wrong = arguments[2], 0
end

function response(status, headers, body)
  if status ~= 200 or body ~= expected then
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local total = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    total = total + thread:get("wrong")
  end
  local form = '{"requests": %d, "microseconds": %d, "wrong": %d}'
  print(form:format(summary.requests, summary.duration, total))
end
