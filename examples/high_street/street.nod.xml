<nodes>
    <node id="market" x="0" y="0" type="traffic_light"/>
    <node id="school" x="220" y="0" type="traffic_light"/>
    <node id="west" x="-200" y="0"/>
    <node id="east" x="420" y="0"/>
    <node id="north" x="0" y="160"/>
    <node id="south" x="0" y="-160"/>
    <node id="lane" x="220" y="-140"/>
</nodes>
