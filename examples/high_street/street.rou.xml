<routes>
    <flow id="west_to_east" from="west_market" to="school_east" begin="0" end="600" probability="0.1"/>
    <flow id="west_to_north" from="west_market" to="market_north" begin="0" end="600" probability="0.03"/>
    <flow id="west_to_lane" from="west_market" to="school_lane" begin="0" end="600" probability="0.02"/>
    <flow id="east_to_west" from="east_school" to="market_west" begin="0" end="600" probability="0.1"/>
    <flow id="east_to_south" from="east_school" to="market_south" begin="0" end="600" probability="0.025"/>
    <flow id="north_to_south" from="north_market" to="market_south" begin="0" end="600" probability="0.04"/>
    <flow id="north_to_east" from="north_market" to="school_east" begin="0" end="600" probability="0.01"/>
    <flow id="south_to_north" from="south_market" to="market_north" begin="0" end="600" probability="0.03"/>
    <flow id="south_to_west" from="south_market" to="market_west" begin="0" end="600" probability="0.015"/>
    <flow id="lane_to_west" from="lane_school" to="market_west" begin="0" end="600" probability="0.025"/>
    <flow id="lane_to_east" from="lane_school" to="school_east" begin="0" end="600" probability="0.015"/>
</routes>
