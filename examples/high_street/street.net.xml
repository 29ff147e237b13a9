<?xml version="1.0" encoding="UTF-8"?>

<!-- generated on 2026-12-25T11:34:49.387479+00:00 by Eclipse SUMO netconvert 1.29.0
<netconvertConfiguration xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/netconvertConfiguration.xsd">

    <input>
        <node-files value="street.nod.xml"/>
        <edge-files value="street.edg.xml"/>
    </input>

    <output>
        <output-file value="street.net.xml"/>
    </output>

    <junctions>
        <no-turnarounds value="true"/>
    </junctions>

</netconvertConfiguration>
-->

<net version="1.20" junctionCornerDetail="5" limitTurnSpeed="5.50" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/net_file.xsd">

    <location netOffset="200.00,160.00" convBoundary="0.00,0.00,620.00,320.00" origBoundary="-200.00,-160.00,420.00,160.00" projParameter="!"/>

    <edge id=":market_0" function="internal">
        <lane id=":market_0_0" index="0" speed="7.33" length="11.73" shape="198.40,173.60 198.05,169.75 197.00,167.00 195.25,165.35 192.80,164.80"/>
    </edge>
    <edge id=":market_1" function="internal">
        <lane id=":market_1_0" index="0" speed="11.11" length="27.20" shape="198.40,173.60 198.40,146.40"/>
    </edge>
    <edge id=":market_2" function="internal">
        <lane id=":market_2_0" index="0" speed="9.32" length="7.05" shape="198.40,173.60 198.95,166.95 199.08,166.59"/>
    </edge>
    <edge id=":market_14" function="internal">
        <lane id=":market_14_0" index="0" speed="9.32" length="12.57" shape="199.08,166.59 200.60,162.20 203.35,159.35 207.20,158.40"/>
    </edge>
    <edge id=":market_3" function="internal">
        <lane id=":market_3_0" index="0" speed="6.51" length="9.03" shape="207.20,168.00 204.75,168.35 203.00,169.40 201.95,171.15 201.60,173.60"/>
    </edge>
    <edge id=":market_4" function="internal">
        <lane id=":market_4_0" index="0" speed="13.89" length="14.86" shape="207.20,168.00 202.88,167.50 200.00,166.40 197.12,165.30 192.80,164.80"/>
        <lane id=":market_4_1" index="1" speed="13.89" length="14.86" shape="207.20,164.80 202.88,164.30 200.00,163.20 197.12,162.10 192.80,161.60"/>
    </edge>
    <edge id=":market_6" function="internal">
        <lane id=":market_6_0" index="0" speed="9.32" length="3.97" shape="207.20,161.60 203.35,160.65"/>
    </edge>
    <edge id=":market_15" function="internal">
        <lane id=":market_15_0" index="0" speed="9.32" length="15.66" shape="203.35,160.65 200.60,157.80 198.95,153.05 198.40,146.40"/>
    </edge>
    <edge id=":market_7" function="internal">
        <lane id=":market_7_0" index="0" speed="7.33" length="11.73" shape="201.60,146.40 201.95,150.25 203.00,153.00 204.75,154.65 207.20,155.20"/>
    </edge>
    <edge id=":market_8" function="internal">
        <lane id=":market_8_0" index="0" speed="11.11" length="27.20" shape="201.60,146.40 201.60,173.60"/>
    </edge>
    <edge id=":market_9" function="internal">
        <lane id=":market_9_0" index="0" speed="9.32" length="7.05" shape="201.60,146.40 201.05,153.05 200.92,153.41"/>
    </edge>
    <edge id=":market_16" function="internal">
        <lane id=":market_16_0" index="0" speed="9.32" length="12.57" shape="200.92,153.41 199.40,157.80 196.65,160.65 192.80,161.60"/>
    </edge>
    <edge id=":market_10" function="internal">
        <lane id=":market_10_0" index="0" speed="6.51" length="9.03" shape="192.80,152.00 195.25,151.65 197.00,150.60 198.05,148.85 198.40,146.40"/>
    </edge>
    <edge id=":market_11" function="internal">
        <lane id=":market_11_0" index="0" speed="13.89" length="14.86" shape="192.80,152.00 197.12,152.50 200.00,153.60 202.88,154.70 207.20,155.20"/>
        <lane id=":market_11_1" index="1" speed="13.89" length="14.86" shape="192.80,155.20 197.12,155.70 200.00,156.80 202.88,157.90 207.20,158.40"/>
    </edge>
    <edge id=":market_13" function="internal">
        <lane id=":market_13_0" index="0" speed="9.32" length="3.97" shape="192.80,158.40 196.65,159.35"/>
    </edge>
    <edge id=":market_17" function="internal">
        <lane id=":market_17_0" index="0" speed="9.32" length="15.66" shape="196.65,159.35 199.40,162.20 201.05,166.95 201.60,173.60"/>
    </edge>
    <edge id=":school_0" function="internal">
        <lane id=":school_0_0" index="0" speed="13.89" length="15.09" shape="427.20,161.60 423.95,162.60 421.08,164.80 417.67,167.00 412.80,168.00"/>
        <lane id=":school_0_1" index="1" speed="13.89" length="15.09" shape="427.20,161.60 423.88,162.10 420.89,163.20 417.46,164.30 412.80,164.80"/>
        <lane id=":school_0_2" index="2" speed="13.89" length="15.09" shape="427.20,161.60 412.80,161.60"/>
    </edge>
    <edge id=":school_3" function="internal">
        <lane id=":school_3_0" index="0" speed="8.67" length="3.71" shape="427.20,161.60 423.56,160.89"/>
    </edge>
    <edge id=":school_9" function="internal">
        <lane id=":school_9_0" index="0" speed="8.67" length="13.14" shape="423.56,160.89 423.35,160.85 420.60,158.60 418.95,154.85 418.40,149.60"/>
    </edge>
    <edge id=":school_4" function="internal">
        <lane id=":school_4_0" index="0" speed="7.33" length="11.73" shape="421.60,149.60 421.95,153.45 423.00,156.20 424.75,157.85 427.20,158.40"/>
    </edge>
    <edge id=":school_5" function="internal">
        <lane id=":school_5_0" index="0" speed="9.32" length="19.63" shape="421.60,149.60 421.05,156.25 419.40,161.00 416.65,163.85 412.80,164.80"/>
        <lane id=":school_5_1" index="1" speed="8.67" length="16.85" shape="421.60,149.60 421.05,154.85 419.40,158.60 416.65,160.85 412.80,161.60"/>
    </edge>
    <edge id=":school_7" function="internal">
        <lane id=":school_7_0" index="0" speed="6.51" length="9.03" shape="412.80,155.20 415.25,154.85 417.00,153.80 418.05,152.05 418.40,149.60"/>
    </edge>
    <edge id=":school_8" function="internal">
        <lane id=":school_8_0" index="0" speed="13.89" length="14.40" shape="412.80,158.40 427.20,158.40"/>
    </edge>

    <edge id="east_school" from="east" to="school" priority="-1">
        <lane id="east_school_0" index="0" speed="13.89" length="192.80" shape="620.00,161.60 427.20,161.60"/>
    </edge>
    <edge id="lane_school" from="lane" to="school" priority="-1">
        <lane id="lane_school_0" index="0" speed="8.33" length="129.60" shape="421.60,20.00 421.60,149.60"/>
    </edge>
    <edge id="market_north" from="market" to="north" priority="-1">
        <lane id="market_north_0" index="0" speed="11.11" length="146.40" shape="201.60,173.60 201.60,320.00"/>
    </edge>
    <edge id="market_school" from="market" to="school" priority="-1">
        <lane id="market_school_0" index="0" speed="13.89" length="205.60" shape="207.20,155.20 412.80,155.20"/>
        <lane id="market_school_1" index="1" speed="13.89" length="205.60" shape="207.20,158.40 412.80,158.40"/>
    </edge>
    <edge id="market_south" from="market" to="south" priority="-1">
        <lane id="market_south_0" index="0" speed="11.11" length="146.40" shape="198.40,146.40 198.40,-0.00"/>
    </edge>
    <edge id="market_west" from="market" to="west" priority="-1">
        <lane id="market_west_0" index="0" speed="13.89" length="192.80" shape="192.80,164.80 0.00,164.80"/>
        <lane id="market_west_1" index="1" speed="13.89" length="192.80" shape="192.80,161.60 0.00,161.60"/>
    </edge>
    <edge id="north_market" from="north" to="market" priority="-1">
        <lane id="north_market_0" index="0" speed="11.11" length="146.40" shape="198.40,320.00 198.40,173.60"/>
    </edge>
    <edge id="school_east" from="school" to="east" priority="-1">
        <lane id="school_east_0" index="0" speed="13.89" length="192.80" shape="427.20,158.40 620.00,158.40"/>
    </edge>
    <edge id="school_lane" from="school" to="lane" priority="-1">
        <lane id="school_lane_0" index="0" speed="8.33" length="129.60" shape="418.40,149.60 418.40,20.00"/>
    </edge>
    <edge id="school_market" from="school" to="market" priority="-1">
        <lane id="school_market_0" index="0" speed="13.89" length="205.60" shape="412.80,168.00 207.20,168.00"/>
        <lane id="school_market_1" index="1" speed="13.89" length="205.60" shape="412.80,164.80 207.20,164.80"/>
        <lane id="school_market_2" index="2" speed="13.89" length="205.60" shape="412.80,161.60 207.20,161.60"/>
    </edge>
    <edge id="south_market" from="south" to="market" priority="-1">
        <lane id="south_market_0" index="0" speed="11.11" length="146.40" shape="201.60,-0.00 201.60,146.40"/>
    </edge>
    <edge id="west_market" from="west" to="market" priority="-1">
        <lane id="west_market_0" index="0" speed="13.89" length="192.80" shape="0.00,152.00 192.80,152.00"/>
        <lane id="west_market_1" index="1" speed="13.89" length="192.80" shape="0.00,155.20 192.80,155.20"/>
        <lane id="west_market_2" index="2" speed="13.89" length="192.80" shape="0.00,158.40 192.80,158.40"/>
    </edge>

    <tlLogic id="market" type="static" programID="0" offset="0">
        <phase duration="38" state="rrrGGGgrrrGGGg"/>
        <phase duration="3"  state="rrryyygrrryyyg"/>
        <phase duration="6"  state="rrrrrrGrrrrrrG"/>
        <phase duration="3"  state="rrrrrryrrrrrry"/>
        <phase duration="37" state="GGgrrrrGGgrrrr"/>
        <phase duration="3"  state="yyyrrrryyyrrrr"/>
    </tlLogic>
    <tlLogic id="school" type="static" programID="0" offset="0">
        <phase duration="42" state="GGGgrrrGG"/>
        <phase duration="3"  state="yyyyrrrGy"/>
        <phase duration="42" state="rrrrGGGGr"/>
        <phase duration="3"  state="rrrryyyGr"/>
    </tlLogic>

    <junction id="east" type="dead_end" x="620.00" y="160.00" incLanes="school_east_0" intLanes="" shape="620.00,160.00 620.00,156.80 620.00,160.00"/>
    <junction id="lane" type="dead_end" x="420.00" y="20.00" incLanes="school_lane_0" intLanes="" shape="420.00,20.00 416.80,20.00 420.00,20.00"/>
    <junction id="market" type="traffic_light" x="200.00" y="160.00" incLanes="north_market_0 school_market_0 school_market_1 school_market_2 south_market_0 west_market_0 west_market_1 west_market_2" intLanes=":market_0_0 :market_1_0 :market_14_0 :market_3_0 :market_4_0 :market_4_1 :market_15_0 :market_7_0 :market_8_0 :market_16_0 :market_10_0 :market_11_0 :market_11_1 :market_17_0" shape="196.80,173.60 203.20,173.60 203.64,171.38 204.20,170.60 204.98,170.04 205.98,169.71 207.20,169.60 207.20,153.60 204.98,152.80 204.20,151.80 203.64,150.40 203.31,148.60 203.20,146.40 196.80,146.40 196.36,148.62 195.80,149.40 195.02,149.96 194.02,150.29 192.80,150.40 192.80,166.40 195.02,167.20 195.80,168.20 196.36,169.60 196.69,171.40">
        <request index="0"  response="00000000110000" foes="00000000110000" cont="0"/>
        <request index="1"  response="11110001110000" foes="11111001110000" cont="0"/>
        <request index="2"  response="11100101110000" foes="11100101110000" cont="1"/>
        <request index="3"  response="00000000000000" foes="10000100000000" cont="0"/>
        <request index="4"  response="00000000000100" foes="10001100000111" cont="0"/>
        <request index="5"  response="00001000000100" foes="10001100000111" cont="0"/>
        <request index="6"  response="01111000000100" foes="01111100000110" cont="1"/>
        <request index="7"  response="01100000000000" foes="01100000000000" cont="0"/>
        <request index="8"  response="11100001111000" foes="11100001111100" cont="0"/>
        <request index="9"  response="11100001110010" foes="11100001110010" cont="1"/>
        <request index="10" response="00000000000000" foes="00000001000010" cont="0"/>
        <request index="11" response="00001000000000" foes="00001111000110" cont="0"/>
        <request index="12" response="00001000000100" foes="00001111000110" cont="0"/>
        <request index="13" response="00001000111100" foes="00001100111110" cont="1"/>
    </junction>
    <junction id="north" type="dead_end" x="200.00" y="320.00" incLanes="market_north_0" intLanes="" shape="200.00,320.00 203.20,320.00 200.00,320.00"/>
    <junction id="school" type="traffic_light" x="420.00" y="160.00" incLanes="east_school_0 lane_school_0 market_school_0 market_school_1" intLanes=":school_0_0 :school_0_1 :school_0_2 :school_9_0 :school_4_0 :school_5_0 :school_5_1 :school_7_0 :school_8_0" shape="427.20,163.20 427.20,156.80 424.98,156.00 424.20,155.00 423.64,153.60 423.31,151.80 423.20,149.60 416.80,149.60 416.36,151.82 415.80,152.60 415.02,153.16 414.02,153.49 412.80,153.60 412.80,169.60 416.06,169.13 418.28,167.94 421.72,164.86 423.94,163.67">
        <request index="0" response="000000000" foes="001100000" cont="0"/>
        <request index="1" response="000000000" foes="001100000" cont="0"/>
        <request index="2" response="000000000" foes="001100000" cont="0"/>
        <request index="3" response="110000000" foes="111100000" cont="1"/>
        <request index="4" response="100000000" foes="100000000" cont="0"/>
        <request index="5" response="100001111" foes="100001111" cont="0"/>
        <request index="6" response="100001111" foes="100001111" cont="0"/>
        <request index="7" response="000000000" foes="000001000" cont="0"/>
        <request index="8" response="000000000" foes="001111000" cont="0"/>
    </junction>
    <junction id="south" type="dead_end" x="200.00" y="0.00" incLanes="market_south_0" intLanes="" shape="200.00,-0.00 196.80,-0.00 200.00,-0.00"/>
    <junction id="west" type="dead_end" x="0.00" y="160.00" incLanes="market_west_0 market_west_1" intLanes="" shape="0.00,160.00 0.00,166.40 0.00,160.00"/>

    <junction id=":market_14_0" type="internal" x="199.08" y="166.59" incLanes=":market_2_0 south_market_0" intLanes=":market_4_0 :market_4_1 :market_6_0 :market_7_0 :market_8_0 :market_11_0 :market_11_1 :market_13_0"/>
    <junction id=":market_15_0" type="internal" x="203.35" y="160.65" incLanes=":market_6_0 west_market_0 west_market_1" intLanes=":market_1_0 :market_2_0 :market_8_0 :market_9_0 :market_10_0 :market_11_0 :market_11_1"/>
    <junction id=":market_16_0" type="internal" x="200.92" y="153.41" incLanes=":market_9_0 north_market_0" intLanes=":market_0_0 :market_1_0 :market_4_0 :market_4_1 :market_6_0 :market_11_0 :market_11_1 :market_13_0"/>
    <junction id=":market_17_0" type="internal" x="196.65" y="159.35" incLanes=":market_13_0 school_market_0 school_market_1" intLanes=":market_1_0 :market_2_0 :market_3_0 :market_4_0 :market_4_1 :market_8_0 :market_9_0"/>
    <junction id=":school_9_0" type="internal" x="423.56" y="160.89" incLanes=":school_3_0 market_school_0 market_school_1" intLanes=":school_5_0 :school_5_1 :school_7_0 :school_8_0"/>

    <connection from="east_school" to="school_market" fromLane="0" toLane="0" via=":school_0_0" tl="school" linkIndex="0" dir="s" state="O"/>
    <connection from="east_school" to="school_market" fromLane="0" toLane="1" via=":school_0_1" tl="school" linkIndex="1" dir="s" state="O"/>
    <connection from="east_school" to="school_market" fromLane="0" toLane="2" via=":school_0_2" tl="school" linkIndex="2" dir="s" state="O"/>
    <connection from="east_school" to="school_lane" fromLane="0" toLane="0" via=":school_3_0" tl="school" linkIndex="3" dir="l" state="o"/>
    <connection from="lane_school" to="school_east" fromLane="0" toLane="0" via=":school_4_0" tl="school" linkIndex="4" dir="r" state="o"/>
    <connection from="lane_school" to="school_market" fromLane="0" toLane="1" via=":school_5_0" tl="school" linkIndex="5" dir="l" state="o"/>
    <connection from="lane_school" to="school_market" fromLane="0" toLane="2" via=":school_5_1" tl="school" linkIndex="6" dir="l" state="o"/>
    <connection from="market_school" to="school_lane" fromLane="0" toLane="0" via=":school_7_0" tl="school" linkIndex="7" dir="r" state="O"/>
    <connection from="market_school" to="school_east" fromLane="1" toLane="0" via=":school_8_0" tl="school" linkIndex="8" dir="s" state="O"/>
    <connection from="north_market" to="market_west" fromLane="0" toLane="0" via=":market_0_0" tl="market" linkIndex="0" dir="r" state="o"/>
    <connection from="north_market" to="market_south" fromLane="0" toLane="0" via=":market_1_0" tl="market" linkIndex="1" dir="s" state="o"/>
    <connection from="north_market" to="market_school" fromLane="0" toLane="1" via=":market_2_0" tl="market" linkIndex="2" dir="l" state="o"/>
    <connection from="school_market" to="market_north" fromLane="0" toLane="0" via=":market_3_0" tl="market" linkIndex="3" dir="r" state="O"/>
    <connection from="school_market" to="market_west" fromLane="0" toLane="0" via=":market_4_0" tl="market" linkIndex="4" dir="s" state="O"/>
    <connection from="school_market" to="market_west" fromLane="1" toLane="1" via=":market_4_1" tl="market" linkIndex="5" dir="s" state="O"/>
    <connection from="school_market" to="market_south" fromLane="2" toLane="0" via=":market_6_0" tl="market" linkIndex="6" dir="l" state="o"/>
    <connection from="south_market" to="market_school" fromLane="0" toLane="0" via=":market_7_0" tl="market" linkIndex="7" dir="r" state="o"/>
    <connection from="south_market" to="market_north" fromLane="0" toLane="0" via=":market_8_0" tl="market" linkIndex="8" dir="s" state="o"/>
    <connection from="south_market" to="market_west" fromLane="0" toLane="1" via=":market_9_0" tl="market" linkIndex="9" dir="l" state="o"/>
    <connection from="west_market" to="market_south" fromLane="0" toLane="0" via=":market_10_0" tl="market" linkIndex="10" dir="r" state="O"/>
    <connection from="west_market" to="market_school" fromLane="0" toLane="0" via=":market_11_0" tl="market" linkIndex="11" dir="s" state="O"/>
    <connection from="west_market" to="market_school" fromLane="1" toLane="1" via=":market_11_1" tl="market" linkIndex="12" dir="s" state="O"/>
    <connection from="west_market" to="market_north" fromLane="2" toLane="0" via=":market_13_0" tl="market" linkIndex="13" dir="l" state="o"/>

    <connection from=":market_0" to="market_west" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":market_1" to="market_south" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":market_2" to="market_school" fromLane="0" toLane="1" via=":market_14_0" dir="l" state="m"/>
    <connection from=":market_14" to="market_school" fromLane="0" toLane="1" dir="l" state="M"/>
    <connection from=":market_3" to="market_north" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":market_4" to="market_west" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":market_4" to="market_west" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":market_6" to="market_south" fromLane="0" toLane="0" via=":market_15_0" dir="l" state="m"/>
    <connection from=":market_15" to="market_south" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":market_7" to="market_school" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":market_8" to="market_north" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":market_9" to="market_west" fromLane="0" toLane="1" via=":market_16_0" dir="l" state="m"/>
    <connection from=":market_16" to="market_west" fromLane="0" toLane="1" dir="l" state="M"/>
    <connection from=":market_10" to="market_south" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":market_11" to="market_school" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":market_11" to="market_school" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":market_13" to="market_north" fromLane="0" toLane="0" via=":market_17_0" dir="l" state="m"/>
    <connection from=":market_17" to="market_north" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":school_0" to="school_market" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":school_0" to="school_market" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":school_0" to="school_market" fromLane="2" toLane="2" dir="s" state="M"/>
    <connection from=":school_3" to="school_lane" fromLane="0" toLane="0" via=":school_9_0" dir="l" state="m"/>
    <connection from=":school_9" to="school_lane" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":school_4" to="school_east" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":school_5" to="school_market" fromLane="0" toLane="1" dir="l" state="M"/>
    <connection from=":school_5" to="school_market" fromLane="1" toLane="2" dir="l" state="M"/>
    <connection from=":school_7" to="school_lane" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":school_8" to="school_east" fromLane="0" toLane="0" dir="s" state="M"/>

</net>
