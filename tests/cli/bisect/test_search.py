"""The search for the first node that goes wrong."""

from pytest_trt.cli.bisect.search import Search


class TestSearch:
    def follow(self, nodes, fault, hides=()):
        search, looks = Search(bad=nodes), 0
        while (position := search.next()) is not None:
            looks += 1
            if position in hides:
                search.hidden.add(position)
            elif position >= fault:
                search.found_at(position)
            else:
                search.good = position
        return search.good + 1, search.bad, looks

    def test_it_finds_each_node_in_log2_looks(self):
        for fault in range(101):
            first, last, looks = self.follow(100, fault)
            assert (first, last) == (fault, fault)
            assert looks <= 7

    def test_it_closes_in_on_a_fault_that_vanishes_from_both_sides(self):
        for start in range(95):
            first, last, looks = self.follow(100, start + 3, range(start, start + 3))
            assert (first, last) == (start, start + 3)
            assert looks <= 13
