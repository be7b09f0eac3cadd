package larder.hazelcast.differential;

import static com.hazelcast.query.Predicates.alwaysTrue;
import static com.hazelcast.query.Predicates.pagingPredicate;
import static com.hazelcast.query.Predicates.partitionPredicate;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.core.EntryListener;
import com.hazelcast.core.EntryView;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryUpdatedListener;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicate;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;

/** Writes a seed's program. It follows who holds each lock, so that no call waits. */
final class Calls {
    private static final List<Long> SECONDS_TO_LIVE = List.of(-1L, 0L, 3600L, 7200L);

    private final Dice dice;
    private final Data data;
    private final Queries queries;
    /** For each locked key, its owner once for each hold. */
    private final Map<Object, List<Integer>> holds = new HashMap<>();
    /** Which of the two clients makes the call that is being written. */
    private int client;

    Calls(Dice dice) {
        this.dice = dice;
        data = new Data(dice);
        queries = new Queries(dice, data);
    }

    List<Object> keys() {
        return data.keys;
    }

    List<Call> program(int length) {
        List<Call> program = new ArrayList<>();
        program.add(listen("to everything", (map, heard) -> map.addEntryListener(heard, true)));
        for (int count = 0; count < 3; count++) {
            client = dice.below(2);
            program.add(listener(count));
        }
        while (program.size() < length) {
            client = dice.below(2);
            program.add(switch (dice.below(10)) {
                case 0, 1, 2 -> write(key(), value());
                case 3 -> dice.oneIn(2) ? write(key(), value()) : lock(key());
                case 4 -> read(key());
                case 5 -> bulk();
                case 6, 7 -> filter(queries.anyPredicate());
                default -> summarize(dice.oneIn(2) ? alwaysTrue() : queries.predicate());
            });
        }
        program.add(call("entrySet", IMap::entrySet));
        return program;
    }

    private Call listener(int number) {
        Object key = key();
        Predicate<Object, Object> predicate = queries.predicate();
        boolean values = !dice.oneIn(3);
        String label = number + (values ? " with" : " without") + " values, to ";
        return switch (dice.below(4)) {
            case 0 -> listen(label + Text.of(key),
                    (map, heard) -> map.addEntryListener(heard, key, values));
            case 1 -> listen(number + " to " + Text.of(key) + " if " + predicate,
                    (map, heard) -> map.addEntryListener(heard, predicate, key, true));
            case 2 -> listen(label + "updates", (map, heard) -> map.addEntryListener(
                    (EntryUpdatedListener<Object, Object>) heard::entryUpdated, values));
            default -> listen(number + " to " + predicate,
                    (map, heard) -> map.addEntryListener(heard, predicate, true));
        };
    }

    private Call write(Object key, Object value) {
        Object guess = value();
        long ttl = dice.among(SECONDS_TO_LIVE);
        long idle = dice.among(SECONDS_TO_LIVE);
        return switch (dice.below(isFreeForClient(key) ? 17 : 2)) {
            case 0 -> call("tryPut", map -> map.tryPut(key, value, 0, SECONDS), key, value);
            case 1 -> call("tryRemove", map -> map.tryRemove(key, 0, SECONDS), key);
            case 2 -> call("put", map -> map.put(key, value), key, value);
            case 3 -> call("put", map -> map.put(key, value, ttl, SECONDS), key, value, ttl);
            case 4 -> call("put", map -> map.put(key, value, ttl, SECONDS, idle, SECONDS),
                    key, value, ttl, idle);
            case 5 -> run("set", map -> map.set(key, value), key, value);
            case 6 -> run("set", map -> map.set(key, value, ttl, SECONDS, idle, SECONDS),
                    key, value, ttl, idle);
            case 7 -> run("putTransient", map -> map.putTransient(key, value, ttl, SECONDS),
                    key, value, ttl);
            case 8 -> call("putIfAbsent", map -> map.putIfAbsent(key, value), key, value);
            case 9 -> call("putIfAbsent",
                    map -> map.putIfAbsent(key, value, ttl, SECONDS, idle, SECONDS),
                    key, value, ttl, idle);
            case 10 -> call("replace", map -> map.replace(key, value), key, value);
            case 11 -> call("replace", map -> map.replace(key, guess, value), key, guess, value);
            case 12 -> call("remove", map -> map.remove(key), key);
            case 13 -> call("remove", map -> map.remove(key, guess), key, guess);
            case 14 -> run("delete", map -> map.delete(key), key);
            case 15 -> call("evict", map -> map.evict(key), key);
            // This message names no thread, so on a real member it waits even for its own lock.
            default -> holds.containsKey(key)
                    ? read(key) : call("setTtl", map -> map.setTtl(key, ttl, SECONDS), key, ttl);
        };
    }

    private Call lock(Object key) {
        boolean free = isFreeForClient(key);
        switch (dice.below(4)) {
            case 0:
                holds.remove(key);
                return run("forceUnlock", map -> map.forceUnlock(key), key);
            case 1:
                if (free) {
                    holds.computeIfPresent(key,
                            (same, held) -> held.size() == 1 ? null : held.subList(1, held.size()));
                }
                return run("unlock", map -> map.unlock(key), key);
            default:
                if (free) {
                    holds.computeIfAbsent(key, same -> new ArrayList<>()).add(client);
                }
                return call("tryLock", map -> map.tryLock(key), key);
        }
    }

    private Call read(Object key) {
        return switch (dice.below(5)) {
            case 0 -> call("get", map -> map.get(key), key);
            case 1 -> call("containsKey", map -> map.containsKey(key), key);
            case 2 -> call("isLocked", map -> map.isLocked(key), key);
            default -> call("getEntryView", map -> {
                EntryView<Object, Object> view = map.getEntryView(key);
                return view == null ? null : Differences.comparedParts(view).toArray();
            }, key);
        };
    }

    private Call bulk() {
        Object value = value();
        Map<Object, Object> entries = new HashMap<>();
        dice.several(10, this::key).forEach(key -> entries.put(key, value()));
        Predicate<Object, Object> predicate = queries.predicate();
        return switch (dice.below(14)) {
            case 0 -> dice.oneIn(2) ? run("clear", IMap::clear) : run("evictAll", IMap::evictAll);
            case 1 -> run("removeAll", map -> map.removeAll(predicate), predicate);
            case 2 -> call("size", IMap::size);
            case 3 -> call("isEmpty", IMap::isEmpty);
            case 4 -> call("keySet", IMap::keySet);
            case 5 -> call("values", IMap::values);
            case 6 -> call("containsValue", map -> map.containsValue(value), value);
            case 7 -> call("getAll", map -> map.getAll(entries.keySet()), entries.keySet());
            case 8 -> run("setAll", map -> map.setAll(entries), entries);
            default -> run("putAll", map -> map.putAll(entries), entries);
        };
    }

    private Call filter(Predicate<Object, Object> predicate) {
        Object key = key();
        return switch (dice.below(6)) {
            case 0 -> call("values", map -> map.values(predicate), predicate);
            case 1 -> call("entrySet", map -> map.entrySet(predicate), predicate);
            case 2 -> call("keySet in the partition of",
                    map -> map.keySet(partitionPredicate(key, predicate)), key, predicate);
            default -> call("keySet", map -> map.keySet(predicate), predicate);
        };
    }

    private Call summarize(Predicate<Object, Object> predicate) {
        var aggregator = queries.aggregator();
        var projection = queries.projection();
        String path = data.uniquePath();
        boolean most = dice.oneIn(2);
        return switch (dice.below(8)) {
            case 0, 1 -> pages(predicate);
            case 2 -> call("project " + projection.text(),
                    map -> map.project(projection.thing(), predicate), predicate);
            case 3 -> call(most ? "maxBy" : "minBy", map -> {
                Map.Entry<Object, Object> entry = map.aggregate(
                        most ? Aggregators.maxBy(path) : Aggregators.minBy(path), predicate);
                return entry == null ? null : entry.getValue();
            }, path, predicate);
            default -> call("aggregate " + aggregator.text(),
                    map -> map.aggregate(aggregator.thing(), predicate), predicate);
        };
    }

    /** One predicate visits several pages, and gathers anchors as it goes. */
    private Call pages(Predicate<Object, Object> predicate) {
        int size = 1 + dice.below(4);
        List<Integer> numbers = dice.several(4, () -> dice.below(4));
        String kind = dice.among(List.of("keySet", "values", "entrySet"));
        return call(kind + " in pages", map -> {
            PagingPredicate<Object, Object> paging = pagingPredicate(predicate, size);
            return numbers.stream().map(number -> {
                paging.setPage(number);
                return switch (kind) {
                    case "keySet" -> map.keySet(paging).toArray();
                    case "values" -> map.values(paging).toArray();
                    default -> map.entrySet(paging).toArray();
                };
            }).toArray();
        }, predicate, size, numbers.toString());
    }

    private Call listen(String label,
            BiFunction<IMap<Object, Object>, EntryListener<Object, Object>, UUID> register) {
        int who = client;
        return new Call("client " + who + ": listener " + label, side -> {
            side.listen(who, "listener " + label, heard -> register.apply(side.map(who), heard));
            return "done";
        });
    }

    private Call run(String name, Consumer<IMap<Object, Object>> action, Object... arguments) {
        return call(name, map -> {
            action.accept(map);
            return "done";
        }, arguments);
    }

    private Call call(
            String name, Function<IMap<Object, Object>, Object> action, Object... arguments) {
        int who = client;
        return new Call("client " + who + ": " + name + Text.of(arguments),
                side -> action.apply(side.map(who)));
    }

    private boolean isFreeForClient(Object key) {
        return !holds.containsKey(key) || holds.get(key).contains(client);
    }

    private Object key() {
        return dice.among(data.keys);
    }

    private Object value() {
        return dice.among(data.values);
    }
}
