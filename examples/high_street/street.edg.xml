<edges>
    <edge id="west_market" from="west" to="market" numLanes="3" speed="13.89"/>
    <edge id="market_west" from="market" to="west" numLanes="2" speed="13.89"/>
    <edge id="market_school" from="market" to="school" numLanes="2" speed="13.89"/>
    <edge id="school_market" from="school" to="market" numLanes="3" speed="13.89"/>
    <edge id="school_east" from="school" to="east" numLanes="1" speed="13.89"/>
    <edge id="east_school" from="east" to="school" numLanes="1" speed="13.89"/>
    <edge id="north_market" from="north" to="market" numLanes="1" speed="11.11"/>
    <edge id="market_north" from="market" to="north" numLanes="1" speed="11.11"/>
    <edge id="south_market" from="south" to="market" numLanes="1" speed="11.11"/>
    <edge id="market_south" from="market" to="south" numLanes="1" speed="11.11"/>
    <edge id="lane_school" from="lane" to="school" numLanes="1" speed="8.33"/>
    <edge id="school_lane" from="school" to="lane" numLanes="1" speed="8.33"/>
</edges>
