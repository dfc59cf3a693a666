-module(hot).
-export([main/1]).

hot(0, S) -> S;
hot(N, S) -> hot(N - 1, (S * 31 + N) band 16#ffff).

until(End) ->
    hot(1000000, 1),
    element(1, statistics(runtime)) > End orelse until(End).

main([Milliseconds]) ->
    io:format("ready~n"),
    until(element(1, statistics(runtime)) + list_to_integer(Milliseconds)),
    halt().
